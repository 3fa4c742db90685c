// Messages between the ranks of one communicator, which are on one machine. A send never waits for
// its receive, so ranks may order their calls as freely as with NCCL's asynchronous kernels.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace sim::libraries {

class Links {
 public:
  // Starts to listen. All ranks give the same `name`.
  Links(std::string name, int rank, int ranks);
  Links(const Links&) = delete;
  Links& operator=(const Links&) = delete;
  ~Links();

  // Waits until every rank listens, and sends each an empty greeting.
  void connect(const std::function<bool(int peer)>& will_never_come);

  // These fail if the peer has gone, or after `close`.
  void send(int peer, const std::string& message);
  std::string receive(int peer);

  // Any thread may call it, also while another waits.
  void close();

 private:
  struct Inbox {
    std::deque<std::string> messages;
    bool ended = false;
  };

  void collect();
  bool collect_from(int socket, int& peer);

  const std::string name_;
  const int rank_;
  int listener_ = -1;
  std::vector<int> outgoing_;
  std::thread collector_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Inbox> inboxes_;
  bool closed_ = false;
};

}  // namespace sim::libraries
