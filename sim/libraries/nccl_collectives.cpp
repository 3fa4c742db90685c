// NCCL's transfers. Small ones really cross between ranks, since programs steer by them. A large
// one gives zeros, and waits for no other rank.
//
// A rank that does not run is taken to send what a running one does. Where it is the only sender,
// nothing arrives, and the output stays as it was.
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

  bool is_half() const { return !may_send || !may_receive; }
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

// Among hundreds of ranks, even a parameter's shards are small. Objects are gathered as integers.
bool is_carried(const Communicator& comm, const Transfer& t) {
  if (t.bytes() > largest_carried) return false;
  if (t.sender != everyone) return true;
  const bool is_metric = t.op != no_reduction && !t.scatters && t.bytes() <= 16 << 10;
  return is_metric || t.bytes() * comm.ranks <= (nccl_is_integer(t.type) ? 256 : 16) * MiB;
}

void connect_for(Communicator& comm, const Transfer& t) {
  if (!comm.memory) return;
  const bool is_all_reduce = t.op != no_reduction && t.receiver == everyone && !t.scatters;
  if (is_all_reduce) return comm.memory->before_all_reduce(t.bytes());
  // NCCL makes an all-to-all, a gather and a scatter out of sends and receives.
  if (t.op != no_reduction || (t.receiver == everyone && !t.scatters))
    return comm.memory->before_collective();
  for (int peer = 0; peer < comm.ranks; ++peer) {
    if (t.sends(comm.rank) && (t.receiver == everyone || t.receiver == peer))
      comm.memory->before_send(peer);
    if (t.receives(comm.rank) && (t.sender == everyone || t.sender == peer))
      comm.memory->before_receive(peer);
  }
}

void send_pieces(Communicator& comm, const Transfer& t) {
  if (!t.sends(comm.rank) || !is_carried(comm, t)) return;
  std::string piece(t.bytes(), '\0');
  for (const int peer : comm.running) {
    if (t.receiver != everyone && t.receiver != peer) continue;
    move(piece.data(), t.input + (t.scatters ? peer * t.bytes() : 0), t.bytes());
    comm.links->send(comm.link_of(peer), piece);
    if (t.is_half() && peer == comm.rank) comm.sent_to_itself = piece;
  }
}

std::string receive_piece(const Communicator& comm, const Transfer& t, int peer) {
  std::string piece = comm.links->receive(comm.link_of(peer));
  if (piece.size() == t.bytes()) return piece;
  const std::string problem = std::string("the ranks disagreed on the size of an ") + t.name +
                              ", perhaps because it came from a kernel, which did not run";
  gpumem_sim_note(Note::problem, problem.c_str());
  fail();
}

void receive_pieces(const Communicator& comm, const Transfer& t) {
  if (!t.receives(comm.rank)) return;
  if (!is_carried(comm, t)) {
    if (t.sender == comm.rank && t.input == t.output) return;
    const bool gathers = t.sender == everyone && t.op == no_reduction;
    return lose(t.output, t.bytes() * (gathers ? comm.ranks : 1));
  }
  if (t.sender != everyone && !comm.is_running(t.sender)) {
    // An all-to-all that the program makes of sends and receives.
    if (t.is_half() && comm.sent_to_itself.size() == t.bytes())
      move(t.output, comm.sent_to_itself.data(), t.bytes());
    return;
  }
  std::vector<std::string> received;
  for (const int peer : comm.running) {
    if (t.sender == everyone || t.sender == peer) received.push_back(receive_piece(comm, t, peer));
  }
  std::vector<std::string_view> pieces(t.sender == everyone ? comm.ranks : 1, received[0]);
  for (int peer = 1; peer < std::ssize(pieces); ++peer) pieces[peer] = received[comm.link_of(peer)];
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
    connect_for(*comm, t);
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
