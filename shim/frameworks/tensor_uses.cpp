#include "shim/frameworks/tensor_uses.h"

#include "shim/frameworks/helper.h"

namespace gpumem::shim {
namespace {

using format::EventType;

// Smaller blocks get no shape, and are not worth a look at the variables.
constexpr uint64_t kLargeBlock = 1 << 20;
constexpr uint64_t kLargeBlockForAdvice = 128 << 10;

// As in variables.py.
enum Question : uint32_t { kInner = 0, kOuter = 1, kOuterAtNewPlace = 2, kNamesFloat32 = 3 };

uint32_t ask(ThreadWork& work, Question question) {
  const CPython& python = *CPython::find();
  python.walk(work.frames);
  Vec<uint64_t> words;
  if (work.frames.empty() || !words.push(work.tensors.operators)) return 0;
  for (const PythonFrame& frame : work.frames) {
    const uint64_t own[] = {key_of(frame.code), frame.offset, key_of(python.locals(frame))};
    if (!words.append(own)) return 0;
  }
  return ask_about_variables(question, words);
}

// A cast to float32 does nothing in a run that has no other type, but would in one that has.
bool asks_for_float32(ThreadWork& work, std::string_view name) {
  if (name != "aten::to" && name != "aten::softmax" && name != "aten::log_softmax") return false;
  const uint64_t place = static_cast<uint32_t>(work.stack);
  if (const bool* known = work.tensors.float32_places.find(place)) return *known;
  const bool asks = ask(work, kNamesFloat32) != 0;
  work.tensors.float32_places.set(place, asks);
  return asks;
}

// The variables matter where memory rises, and when a model has returned.
void look_if_due(ThreadWork& work, bool has_allocated) {
  TensorWork& own = work.tensors;
  const bool is_outside = work.calls.empty();
  own.outer_is_stale |= std::exchange(own.was_in_model, !is_outside) && is_outside;
  if (own.outer_is_stale && (has_allocated || is_outside)) {
    look_at_variables(work);
  } else if (has_allocated) {
    is_outside ? look_at_variables(work) : (void)ask(work, kInner);
  }
  // The result has not been assigned yet.
  own.outer_is_stale |= has_allocated && is_outside;
}

}  // namespace

void note_new_tensor(Process& process, ThreadWork& work, uint64_t address, uint64_t size) {
  if (size < (process.settings->advises ? kLargeBlockForAdvice : kLargeBlock) ||
      work.outermost_operator == nullptr)
    return;
  Vec<TensorWork::NewBlock>& blocks = work.tensors.new_blocks;
  const auto* earlier = std::ranges::find(blocks, address, &TensorWork::NewBlock::address);
  if (earlier != blocks.end()) blocks.erase(earlier - blocks.begin());
  (void)blocks.push({address, size});
}

void note_tensor_free(Process& process) {
  if (is_collecting_cycles()) process.uses.note(EventType::collected);
}

void note_shapes(Process& process, ThreadWork& work, const TorchCall* call, bool is_outermost) {
  Vec<TensorWork::NewBlock>& blocks = work.tensors.new_blocks;
  if (blocks.empty() || (!is_outermost && blocks.back().shape != format::ShapeId::none)) return;
  // The outermost operator's shape is the one that the program knows.
  size_t guess = 0;
  TorchLibrary::results_of(call).each_tensor([&](TorchTensor tensor) {
    const uint64_t address = tensor.block();
    auto* block = guess < blocks.size() && blocks[guess].address == address
                      ? &blocks[guess]
                      : std::ranges::find(blocks, address, &TensorWork::NewBlock::address);
    if (block == blocks.end()) return;
    guess = block - blocks.begin() + 1;
    const std::optional<TorchTensor::Shape> shape = tensor.shape();
    if (!shape || 2 * shape->bytes <= block->size) return;
    format::Encoder sizes;
    for (const uint64_t size : shape->sizes) sizes.number(size);
    with_lock(process, [&](Process&) {
      const format::ShapeId id =
          process.uses.number(format::record::Shape{shape->data_type, sizes.bytes()});
      if (std::exchange(block->shape, id) != id)
        process.recorder.remark(EventType::shape, id, 0, address);
    });
  });
}

void begin_tensor_work(Process& process, format::WorkPlace place, format::StackId stack,
                       std::string_view name, const TorchCall* call) {
  with_lock(process, [&](Process&) {
    process.uses.begin_work(place, stack, name);
    TorchLibrary::arguments_of(call).each_tensor([&](TorchTensor tensor) {
      const uint64_t address = tensor.block();
      if (address == 0) return;
      const std::optional<TorchTensor::Shape> shape = tensor.shape();
      process.uses.note(EventType::use, 0, shape ? shape->bytes : 0, address);
    });
  });
}

void end_tensor_work(Process& process, ThreadWork& work, std::string_view name,
                     TorchLibrary::Node first, uint64_t nodes) {
  TensorWork& own = work.tensors;
  ++own.operators;
  uint32_t marks = std::exchange(own.has_failed, false) ? uint32_t{format::kRanOutOfMemory} : 0;
  if (!work.is_in_backward() && work.optimizer_range == nullptr) {
    look_if_due(work, marks != 0 || !own.new_blocks.empty());
    if (asks_for_float32(work, name)) marks |= format::kAsksForFloat32;
  }
  with_lock(process, [&](Process&) {
    process.uses.note(EventType::work_end, marks, nodes,
                      nodes > 0 ? format::node_id(first.thread, first.number) : 0);
  });
}

void note_node(Process& process, std::optional<TorchLibrary::Node> node) {
  with_lock(process, [&](Process&) {
    const bool has_number = node && node->number >= 0;
    process.uses.note(EventType::node, 0, node ? 1 : 0,
                      has_number ? format::node_id(node->thread, node->number) : 0);
  });
}

void look_at_variables(ThreadWork& work) {
  constexpr uint8_t kVisitsWhileNew = 2;
  uint8_t* visits = work.tensors.visits.emplace(static_cast<uint32_t>(work.stack)).first;
  const bool is_new = visits != nullptr && *visits < kVisitsWhileNew;
  if (is_new) ++*visits;
  ask(work, is_new ? kOuterAtNewPlace : kOuter);
  work.tensors.outer_is_stale = false;
}

}  // namespace gpumem::shim
