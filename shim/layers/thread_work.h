// Where one thread is in PyTorch's work. Only that thread touches it.
#pragma once

#include <optional>

#include "gpumem/base/flat_map.h"
#include "gpumem/format/accounts.h"
#include "gpumem/format/uses.h"
#include "shim/stacks/cpython.h"

namespace gpumem::shim {

struct LayerCall {
  const char* module = nullptr;  // of a forward call
  format::LayerId layer = format::LayerId::none;
  bool has_allocated = false;
};

// Of the thread's latest call of a model.
struct Generation {
  enum class Stage : uint8_t { none, prefill, decode };  // as in kv_caches.py
  Stage stage = Stage::none;
  bool is_open = false;
  bool is_followed = false;  // Python can find the blocks that this call adds to the cache
  bool is_watched = false;   // and is asked to as the call goes on, since they are not foreseen
  bool has_learnt = false;  // a decode came before this one, and showed where those blocks are made
  bool is_failing = false;  // its operator has run out of memory
  bool has_failed = false;
  // Of its operator. The place is 0 if the result cannot be foreseen to be the cache's.
  uint64_t place = 0;
  uint64_t births_before = UINT64_MAX;  // the operator's first block, if it has made one
};

// For tensor_uses.h.
struct TensorWork {
  struct NewBlock {
    uint64_t address;
    uint64_t size;
    format::ShapeId shape = format::ShapeId::none;
  };
  Vec<NewBlock> new_blocks;  // the large ones of its outermost operator
  bool has_failed = false;   // that operator has run out of memory
  bool outer_is_stale = true;
  bool was_in_model = false;  // its last operator
  uint64_t operators = 0;
  // Both by StackId.
  FlatMap<uint8_t> visits;
  FlatMap<bool> float32_places;
};

inline bool is_modules_call(const CPython& python, const PythonFrame& frame) {
  return python.name(frame.code).bytes.ends_with("_wrapped_call_impl");
}

// Adds a frame to the hash of a place in the program.
inline uint64_t with_frame(uint64_t place, const PythonFrame& frame) {
  return place * 0x9e3779b97f4a7c15 + key_of(frame.code) + frame.offset;
}

struct ThreadWork {
  const void* outermost_operator = nullptr;
  // A torch.autograd.Function, which is recorded though gradients are off within it.
  const void* function = nullptr;
  const void* optimizer_range = nullptr;
  uint32_t backward_depth = 0;
  bool is_in_paused_backward = false;  // between its nodes too, where no operator shows that
  bool grad_is_enabled = false;
  bool may_add_to_graph = false;  // its last operator
  int64_t first_node = 0;         // that operator's
  uint64_t last_result = 0;
  uint64_t thread = 0;  // PyTorch's number for it, once that has been asked

  Vec<LayerCall> calls;  // outermost first
  LayerCall node;        // the layer whose backward pass it is in

  // The outermost module's call is told from the next by its first operator's coming again.
  uint64_t first_operator = 0;
  bool model_has_allocated = false;
  uint64_t place = 0;            // of the latest operator, within the outermost module
  size_t calls_kept = SIZE_MAX;  // the fewest that stayed open since the last such operator
  Generation generation;

  // Python's frames alone: at its latest operator that needed them, and at the one that made
  // `node`.
  format::StackId stack = format::StackId::none;
  format::StackId node_stack = format::StackId::none;
  uint64_t whole_place = 0;  // a hash of all the frames
  FlatMap<format::StackId> stacks_by_place;
  FlatMap<bool> generated_code;  // that it has allocated in
  TensorWork tensors;

  struct Code {
    uint32_t checksum;  // of its contents, since its address may have been another's
    bool calls_module;
  };
  FlatMap<Code> codes;  // good until the next of Python's code objects dies
  std::optional<uint64_t> code_deaths;

  Vec<PythonFrame> frames;
  Vec<const char*> modules;

  bool is_in_backward() const { return backward_depth > 0 || is_in_paused_backward; }
  // What the backward pass allocates goes on with the stack of its forward operator.
  format::StackId forward_stack() const {
    return is_in_backward() && calls.empty() ? node_stack : format::StackId::none;
  }
  format::Pass pass() const {
    using format::Pass;
    if (!calls.empty()) return grad_is_enabled ? Pass::forward : Pass::inference;
    return is_in_backward()             ? Pass::backward
           : optimizer_range != nullptr ? Pass::optimizer
                                        : Pass::outside;
  }
  bool is_busy() const {
    return outermost_operator != nullptr || optimizer_range != nullptr || is_in_backward();
  }
};

}  // namespace gpumem::shim
