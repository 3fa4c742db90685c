// NCCL's transfers. Small ones really cross between ranks, since programs steer by them. A large
// one gives zeros, and waits for no other rank.
#include "sim/libraries/nccl.h"
#include "sim/private_calls.h"

namespace sim::libraries {
namespace {

constexpr size_t largest_carried = MiB;
constexpr int everyone = -1;
constexpr int no_reduction = -1;

// Every call is a case of this: each sender gives a piece of `count` elements to each receiver.
struct Transfer {
  const char* name;
  const char* input;
  char* output;
  size_t count;
  int type;
  int sender = everyone;
  int receiver = everyone;
  bool scatters = false;  // the input has a piece for each rank
  int op = no_reduction;  // without one, the output has a piece from each sender
  bool may_send = true;   // a send or a receive is only half of a transfer, even within one rank
  bool may_receive = true;

  size_t bytes() const { return count * nccl_element_bytes(type); }
  bool sends(int rank) const { return may_send && (sender == everyone || sender == rank); }
  bool receives(int rank) const {
    return may_receive && (receiver == everyone || receiver == rank);
  }
};

void move(void* to, const void* from, size_t size) {
  check(static_cast<CUresult>(gpumem_sim_move(to, from, size)));
}

void lose(char* output, size_t size) {
  add_caveat(
      "NCCL's transfers of over 1 MiB a rank, and its reductions that are scaled or of floats "
      "under 32 bits, gave zeros.");
  move(output, nullptr, size);
}

void send_pieces(const Communicator& comm, const Transfer& t) {
  if (!t.sends(comm.rank) || t.bytes() > largest_carried) return;
  std::string input(t.bytes() * (t.scatters ? comm.ranks : 1), '\0');
  move(input.data(), t.input, input.size());
  for (int peer = 0; peer < comm.ranks; ++peer) {
    if (t.receiver != everyone && t.receiver != peer) continue;
    comm.links->send(peer, input.substr(t.scatters ? peer * t.bytes() : 0, t.bytes()));
  }
}

std::string receive_piece(const Communicator& comm, const Transfer& t, int peer) {
  std::string piece = comm.links->receive(peer);
  if (piece.size() == t.bytes()) return piece;
  const std::string problem = std::string("the ranks disagreed on the size of an ") + t.name +
                              ", perhaps because it came from a kernel, which did not run";
  gpumem_sim_note(Note::problem, problem.c_str());
  fail();
}

void receive_pieces(const Communicator& comm, const Transfer& t) {
  if (!t.receives(comm.rank)) return;
  if (t.bytes() > largest_carried) {
    if (t.sender == comm.rank && t.input == t.output) return;
    const bool gathers = t.sender == everyone && t.op == no_reduction;
    return lose(t.output, t.bytes() * (gathers ? comm.ranks : 1));
  }
  std::vector<std::string> pieces;
  for (int peer = 0; peer < comm.ranks; ++peer) {
    if (t.sender == everyone || t.sender == peer) pieces.push_back(receive_piece(comm, t, peer));
  }
  if (t.op != no_reduction) {
    const auto result = reduce(pieces, t.type, t.op);
    return result ? move(t.output, result->data(), t.bytes()) : lose(t.output, t.bytes());
  }
  for (size_t i = 0; i < pieces.size(); ++i) {
    move(t.output + i * t.bytes(), pieces[i].data(), t.bytes());
  }
}

int transfer(Comm* handle, CUstream stream, const Transfer& t) {
  return nccl([&] {
    const Comm comm = deref(handle);
    require(t.sender >= everyone && t.sender < comm->ranks);
    require(t.receiver >= everyone && t.receiver < comm->ranks);
    if (t.bytes() == 0) return;
    const InContext in_context(comm->context);
    launch(t.name, stream);
    auto capture = CU_STREAM_CAPTURE_STATUS_NONE;
    check(DRIVER(cuStreamIsCapturing)(stream, &capture));
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE) {
      return add_caveat("NCCL's calls in a CUDA graph moved no data.");
    }
    submit({[comm, t] { send_pieces(*comm, t); }, [comm, t] { receive_pieces(*comm, t); }});
  });
}

int own_rank(const Comm* comm) { return comm ? (*comm)->rank : 0; }

}  // namespace

extern "C" {

int ncclAllReduce(char* in, char* out, size_t count, int type, int op, Comm* comm,
                  CUstream stream) {
  return transfer(comm, stream, {__func__, in, out, count, type, everyone, everyone, false, op});
}

int ncclReduce(char* in, char* out, size_t count, int type, int op, int root, Comm* comm,
               CUstream stream) {
  return transfer(comm, stream, {__func__, in, out, count, type, everyone, root, false, op});
}

int ncclReduceScatter(char* in, char* out, size_t count, int type, int op, Comm* comm,
                      CUstream stream) {
  return transfer(comm, stream, {__func__, in, out, count, type, everyone, everyone, true, op});
}

int ncclBroadcast(char* in, char* out, size_t count, int type, int root, Comm* comm,
                  CUstream stream) {
  return transfer(comm, stream, {__func__, in, out, count, type, root});
}

int ncclBcast(char* buffer, size_t count, int type, int root, Comm* comm, CUstream stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

int ncclAllGather(char* in, char* out, size_t count, int type, Comm* comm, CUstream stream) {
  return transfer(comm, stream, {__func__, in, out, count, type});
}

int ncclAlltoAll(char* in, char* out, size_t count, int type, Comm* comm, CUstream stream) {
  return transfer(comm, stream, {__func__, in, out, count, type, everyone, everyone, true});
}

int ncclGather(char* in, char* out, size_t count, int type, int root, Comm* comm, CUstream stream) {
  return transfer(comm, stream, {__func__, in, out, count, type, everyone, root});
}

int ncclScatter(char* in, char* out, size_t count, int type, int root, Comm* comm,
                CUstream stream) {
  return transfer(comm, stream, {__func__, in, out, count, type, root, everyone, true});
}

int ncclSend(char* in, size_t count, int type, int peer, Comm* comm, CUstream stream) {
  Transfer half{__func__, in, nullptr, count, type, own_rank(comm), peer};
  half.may_receive = false;
  return transfer(comm, stream, half);
}

int ncclRecv(char* out, size_t count, int type, int peer, Comm* comm, CUstream stream) {
  Transfer half{__func__, nullptr, out, count, type, peer, own_rank(comm)};
  half.may_send = false;
  return transfer(comm, stream, half);
}

// These take one more argument, last, which only tunes the call.
#define CONFIGURED(name) [[gnu::alias(#name)]] decltype(name) name##Config;
CONFIGURED(ncclAllReduce)
CONFIGURED(ncclReduce)
CONFIGURED(ncclReduceScatter)
CONFIGURED(ncclBroadcast)
CONFIGURED(ncclAllGather)
CONFIGURED(ncclAlltoAll)
CONFIGURED(ncclGather)
CONFIGURED(ncclScatter)

}  // extern "C"
}  // namespace sim::libraries
