// ggml takes one allocation from the driver for each buffer, and places tensors in it. These take
// the place of the two functions that make buffers, and call them in turn. A buffer's blocks end
// with its allocation. Only ggml's functions are used, since its structures change.
#include "shim/base/guest.h"
#include "shim/frameworks/pool_hooks.h"
#include "shim/stacks/makers.h"

namespace gpumem::shim {

constexpr FrameworkLibrary kGgmlLibraries[] = {{"", "libggml", format::Maker::ggml, true, 0}};
constinit const FrameworkLibraries ggml_libraries = kGgmlLibraries;

namespace {

using Handle = void*;

// Of the copy of ggml that `inside` lies in.
struct Ggml {
  const char* (*buffer_name)(Handle);
  bool (*is_several)(Handle);
  void* (*base)(Handle);
  size_t (*size)(Handle);
  size_t (*alignment)(Handle);
  size_t (*size_in)(Handle buffer, Handle tensor);
  Handle (*first)(Handle context);
  Handle (*next)(Handle context, Handle tensor);
  void* (*data)(Handle);
  const char* (*name)(Handle);

  bool bind(const void* inside) {
    const auto find = [&]<class Function>(Function*& function, const char* symbol) {
      function = reinterpret_cast<Function*>(find_hidden(symbol, {inside}));
      return function != nullptr;
    };
    return find(buffer_name, "ggml_backend_buffer_name") &&
           find(is_several, "ggml_backend_buffer_is_multi_buffer") &&
           find(base, "ggml_backend_buffer_get_base") &&
           find(size, "ggml_backend_buffer_get_size") &&
           find(alignment, "ggml_backend_buffer_get_alignment") &&
           find(size_in, "ggml_backend_buffer_get_alloc_size") &&
           find(first, "ggml_get_first_tensor") && find(next, "ggml_get_next_tensor") &&
           find(data, "ggml_get_data") && find(name, "ggml_get_name");
  }
};

// The type of the buffer that this thread is making for a context's tensors.
constinit thread_local Handle type_being_filled = nullptr;

// So that the layers add up: "blk.7.ffn_up.weight" gives "blk.N.ffn_up.weight".
Vec<char> without_numbers(std::string_view name) {
  Vec<char> plain;
  bool in_number = false;
  for (const char letter : name) {
    const bool goes_on = std::exchange(in_number, letter >= '0' && letter <= '9') && in_number;
    if (!goes_on && !plain.push(in_number ? 'N' : letter)) break;
  }
  return plain;
}

void note_split_buffer() {
  with_process([](Process& process) {
    process.recorder.finding(FindingKind::pool_unseen,
                             "ggml splits the rows of some tensors among devices. So in_use leaves "
                             "those out, and the peak has them");
  });
}

// The tensors lie end to end, in the context's order. Any other is a view, or was placed before.
void note_buffer(const void* inside, Handle buffer, Handle context) {
  Ggml ggml{};
  if (buffer == nullptr || recording_process() == nullptr || !ggml.bind(inside)) return;
  const std::string_view type = ggml.buffer_name(buffer);
  if (!type.starts_with("CUDA") || type.ends_with("_Host") || ggml.is_several(buffer) ||
      ggml.size(buffer) == 0)
    return;
  if (type.ends_with("_Split")) return note_split_buffer();
  uint64_t next = key_of(ggml.base(buffer));
  const uint64_t end = next + ggml.size(buffer);
  const size_t unit = ggml.alignment(buffer);
  for (Handle tensor = context != nullptr ? ggml.first(context) : nullptr; tensor != nullptr;
       tensor = ggml.next(context, tensor)) {
    if (key_of(ggml.data(tensor)) != next) continue;
    const uint64_t size =
        std::min((ggml.size_in(buffer, tensor) + unit - 1) / unit * unit, end - next);
    const Vec<char> name = without_numbers(ggml.name(tensor));
    note_handed_out(format::Pool::ggml, next, size, view(name));
    next += size;
  }
  note_handed_out(format::Pool::ggml, next, end - next);
}

}  // namespace

GPUMEM_EXPORT Handle ggml_backend_buft_alloc_buffer(Handle type, size_t size) {
  void* real = find_hidden(__func__, {type, __builtin_return_address(0)});
  Handle buffer = reinterpret_cast<Handle (*)(Handle, size_t)>(real)(type, size);
  if (type != type_being_filled) note_buffer(real, buffer, nullptr);
  return buffer;
}

GPUMEM_EXPORT Handle ggml_backend_alloc_ctx_tensors_from_buft(Handle context, Handle type) {
  void* real = find_hidden(__func__, {type, __builtin_return_address(0)});
  Handle outer = std::exchange(type_being_filled, type);
  Handle buffer = reinterpret_cast<Handle (*)(Handle, Handle)>(real)(context, type);
  type_being_filled = outer;
  note_buffer(real, buffer, context);
  return buffer;
}

}  // namespace gpumem::shim
