#include "analyzer/launch/signal_witness.h"

#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

namespace gpumem::launch {
namespace {

void serve(int socket) {
  for (unsigned char signal = 0; read(socket, &signal, 1) == 1;) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, signal);
    // A scheduler signals a job's processes one by one.
    const timespec patience{0, 20'000'000};
    const bool received = sigtimedwait(&wanted, nullptr, &patience) == signal;
    if (write(socket, &received, 1) != 1) break;
  }
}

}  // namespace

SignalWitness::SignalWitness() {
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) return;
  helper_.emplace("signal-witness", [&] { serve(sockets[1]); }, sockets[1]);
  close(sockets[1]);
  socket_ = sockets[0];
}

SignalWitness::~SignalWitness() {
  if (socket_ >= 0) close(socket_);
}

bool SignalWitness::also_received(int signal) const {
  const auto question = static_cast<unsigned char>(signal);
  unsigned char answer = 0;
  return send(socket_, &question, 1, MSG_NOSIGNAL) == 1 && read(socket_, &answer, 1) == 1 &&
         answer != 0;
}

}  // namespace gpumem::launch
