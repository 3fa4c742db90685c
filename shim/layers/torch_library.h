// PyTorch's interface for observing operators, at::RecordFunction. It is private, so it is used
// only in releases whose layout is known.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "gpumem/base/text.h"
#include "shim/layers/torch_tensors.h"

namespace gpumem::shim {

// An at::RecordFunction: one call of an operator, of a node of the backward pass, or of a range.
struct TorchCall;

class TorchLibrary {
 public:
  // Gives why it cannot be used, if so. It asks the loader, so not under the lock.
  Text open();

  enum class Subject : uint8_t { operators = 0, backward_nodes = 1, ranges = 7 };
  // Gives the callback's handle.
  template <void (*start)(const TorchCall*)>
  uint64_t observe(Subject subject, void (*end)(const TorchCall*),
                   bool with_arguments = false) const {
    return add_callback(
        subject, [](const TorchCall* call) { return start(call), Context{}; }, end, with_arguments);
  }
  // For all threads. A call whose start was shown has its end shown too.
  void switch_callback(uint64_t handle, bool on) const { (on ? enable_ : disable_)(handle); }

  std::string_view name(const TorchCall* call) const { return name_(call); }
  bool grad_is_enabled() const { return grad_is_enabled_(); }

  // 0 for the default stream. It may be asked under the allocator's mutex.
  uint64_t current_stream(format::Account device) const {
    return stream_ != nullptr ? stream_(static_cast<int8_t>(device)).id : 0;
  }

  // A node of the backward pass is known by the thread that made it and a number that thread gave.
  struct Node {
    uint64_t thread;
    int64_t number;  // negative if it has none
  };
  uint64_t this_thread() const { return thread_id_(); }
  int64_t next_node_number() const { return static_cast<int64_t>(next_node_number_()); }
  static Node node_of(const TorchCall* call);

  // Only at its start, and only if `with_arguments` was asked for.
  static TorchValues arguments_of(const TorchCall* call);
  static TorchValues results_of(const TorchCall* call);
  // Whether an operator that has just ended bears out the layout.
  static bool is_as_expected(const TorchCall* call, Node next);

 private:
  // An empty std::unique_ptr, which is returned in memory since it has a destructor.
  struct Context {
    void* pointer = nullptr;
    ~Context() {}  // NOLINT(modernize-use-equals-default)
  };
  struct Stream {
    uint16_t device;
    uint64_t id;
  };
  struct Callback;
  uint64_t add_callback(Subject subject, Context (*start)(const TorchCall*),
                        void (*end)(const TorchCall*), bool with_arguments) const;

  uint64_t (*add_callback_)(Callback) = nullptr;
  void (*enable_)(uint64_t) = nullptr;
  void (*disable_)(uint64_t) = nullptr;
  const char* (*name_)(const TorchCall*) = nullptr;
  uint64_t (*thread_id_)() = nullptr;
  uint64_t (*next_node_number_)() = nullptr;
  bool (*grad_is_enabled_)() = nullptr;
  Stream (*stream_)(int8_t) = nullptr;
};

}  // namespace gpumem::shim
