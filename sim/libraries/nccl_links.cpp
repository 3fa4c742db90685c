// Sockets in the abstract namespace: they leave nothing behind, and tell of a peer's death.
#include "sim/libraries/nccl_links.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <utility>

#include "sim/libraries/library.h"

namespace sim::libraries {
namespace {

// PyTorch's own limit for a collective, which its watchdog cannot apply while a call waits here.
constexpr std::chrono::minutes patience{10};

// Binds or connects a new socket. -1 on failure.
int open_socket(const std::string& name, int rank, auto attach) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  (name + "-" + std::to_string(rank)).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  const int socket = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (socket < 0 || attach(socket, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) {
    return socket;
  }
  ::close(socket);
  return -1;
}

bool is_our_users(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

template <class Byte>
bool transfer(auto call, int socket, Byte* bytes, size_t size) {
  while (size > 0) {
    const ssize_t count = call(socket, bytes, size, MSG_NOSIGNAL);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes += count;
    size -= count;
  }
  return true;
}

bool put(int socket, const void* bytes, size_t size) {
  return transfer(::send, socket, static_cast<const char*>(bytes), size);
}

bool get(int socket, void* bytes, size_t size) {
  return transfer(::recv, socket, static_cast<char*>(bytes), size);
}

}  // namespace

Links::Links(std::string name, int rank, int ranks)
    : name_(std::move(name)), rank_(rank), outgoing_(ranks, -1), inboxes_(ranks) {
  listener_ = open_socket(name_, rank, ::bind);
  if (listener_ < 0) fail(Outcome::peer_failed);
  listen(listener_, ranks);
  // The program's signals are not for this thread.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const Outcome started = attempt([&] { collector_ = std::thread([&] { collect(); }); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (started == Outcome::success) return;
  ::close(listener_);
  fail(started);
}

Links::~Links() {
  close();
  collector_.join();
  ::close(listener_);
  for (const int socket : outgoing_) {
    if (socket >= 0) ::close(socket);
  }
}

void Links::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  shutdown(listener_, SHUT_RDWR);
  changed_.notify_all();
}

void Links::connect(const std::function<bool(int peer)>& will_never_come) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (int peer = 0; peer < std::ssize(outgoing_); ++peer) {
    while ((outgoing_[peer] = open_socket(name_, peer, ::connect)) < 0) {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, std::chrono::milliseconds(5));
      if (closed_ || inboxes_[peer].ended || will_never_come(peer) ||
          std::chrono::steady_clock::now() > deadline) {
        fail(Outcome::peer_failed);
      }
    }
    if (!is_our_users(outgoing_[peer]) || !put(outgoing_[peer], &rank_, sizeof rank_)) {
      fail(Outcome::peer_failed);
    }
    send(peer, "");
  }
}

void Links::send(int peer, const std::string& message) {
  const size_t size = message.size();
  if (!put(outgoing_[peer], &size, sizeof size) || !put(outgoing_[peer], message.data(), size)) {
    fail(Outcome::peer_failed);
  }
}

std::string Links::receive(int peer) {
  std::unique_lock lock(mutex_);
  Inbox& inbox = inboxes_[peer];
  changed_.wait_for(lock, patience,
                    [&] { return !inbox.messages.empty() || inbox.ended || closed_; });
  if (inbox.messages.empty()) fail(Outcome::peer_failed);
  std::string message = std::move(inbox.messages.front());
  inbox.messages.pop_front();
  return message;
}

// A connection starts with its rank. False at its end.
bool Links::collect_from(int socket, int& peer) {
  if (peer < 0) {
    int given = -1;
    if (!get(socket, &given, sizeof given) || given < 0 || given >= std::ssize(inboxes_)) {
      return false;
    }
    peer = given;
    return true;
  }
  size_t size = 0;
  std::string message;
  const bool whole = get(socket, &size, sizeof size) &&
                     attempt([&] { message.resize(size); }) == Outcome::success &&
                     get(socket, message.data(), size);
  const std::lock_guard lock(mutex_);
  if (whole) inboxes_[peer].messages.push_back(std::move(message));
  inboxes_[peer].ended = !whole;
  changed_.notify_all();
  return whole;
}

void Links::collect() {
  std::vector<pollfd> sockets{{listener_, POLLIN, 0}};
  std::vector<int> peers{-1};
  while (poll(sockets.data(), sockets.size(), -1) >= 0 || errno == EINTR) {
    if (sockets[0].revents & ~POLLIN) break;
    for (size_t i = 1; i < sockets.size(); ++i) {
      if (sockets[i].revents == 0 || collect_from(sockets[i].fd, peers[i])) continue;
      ::close(std::exchange(sockets[i].fd, -1));
    }
    if (sockets[0].revents == 0) continue;
    const int socket = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
    if (socket < 0) break;
    if (is_our_users(socket)) {
      sockets.push_back({socket, POLLIN, 0});
      peers.push_back(-1);
    } else {
      ::close(socket);
    }
  }
  close();
  for (size_t i = 1; i < sockets.size(); ++i) {
    if (sockets[i].fd >= 0) ::close(sockets[i].fd);
  }
}

}  // namespace sim::libraries
