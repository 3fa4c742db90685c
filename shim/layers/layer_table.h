// Numbers PyTorch's modules, and remembers which module and which line made each node of the
// backward pass.
#pragma once

#include <atomic>

#include "gpumem/format/layers.h"
#include "shim/layers/torch_library.h"
#include "shim/record/recorder.h"

namespace gpumem::shim {

class LayerTable {
 public:
  // A Python object, and its class.
  struct Module {
    const char* object;
    const char* type;
  };

  explicit LayerTable(Recorder& recorder) : recorder_(recorder) {}

  // Under the lock. A module that is new joins `unnamed`.
  format::LayerId find(Module module);
  format::LayerId give_name(Module module, std::string_view name);
  void forget(const char* object) { known_.erase(key_of(object)); }
  Vec<Module> unnamed;

  // These need no lock. Only the newest nodes are remembered.
  bool make_room_for_nodes();
  struct Maker {
    format::LayerId layer = format::LayerId::none;
    format::StackId stack = format::StackId::none;
  };
  void set_maker(TorchLibrary::Node node, Maker maker) {
    slot(node).layer.store(tag(node) | static_cast<uint32_t>(maker.layer),
                           std::memory_order_relaxed);
    slot(node).stack.store(maker.stack, std::memory_order_relaxed);
  }
  Maker maker(TorchLibrary::Node node) {
    const uint64_t rest = slot(node).layer.load(std::memory_order_relaxed) ^ tag(node);
    if (rest > kMostLayers) return {};
    return {static_cast<format::LayerId>(rest), slot(node).stack.load(std::memory_order_relaxed)};
  }

 private:
  static constexpr uint32_t kMostLayers = (1 << 20) - 1;
  static constexpr size_t kNodes = size_t{1} << 17;

  struct Entry {
    const char* type;
    format::LayerId layer;
  };

  struct Slot {
    std::atomic<uint64_t> layer;  // under the node's tag
    std::atomic<format::StackId> stack;
  };

  static uint64_t tag(TorchLibrary::Node node) { return node.thread << 54 ^ node.number << 20; }
  Slot& slot(TorchLibrary::Node node) {
    return makers_[(node.number + node.thread * (kNodes / 3)) % kNodes];
  }
  std::pair<format::LayerId, bool> enter(Module module);

  Recorder& recorder_;
  FlatMap<Entry> known_;
  uint32_t count_ = 0;
  Slot* makers_ = nullptr;
};

}  // namespace gpumem::shim
