// Arrays and mipmapped arrays.
#include "shim/hooks/counting.h"
#include "shim/ledger/array_size.h"

namespace gpumem::shim {
namespace {

template <class Descriptor>
CUDA_ARRAY3D_DESCRIPTOR widen(const Descriptor& given) {
  CUDA_ARRAY3D_DESCRIPTOR array{given.Width, given.Height, 0, given.Format, given.NumChannels, 0};
  if constexpr (requires { given.Depth; }) {
    array.Depth = given.Depth;
    array.Flags = given.Flags;
  }
  return array;
}

// Only the mipmapped form has `levels`.
CUresult create_array(auto real, auto* handle, const auto* descriptor, auto... levels) {
  bool known = true;
  const auto describe = [&]() -> std::optional<Request> {
    if (descriptor == nullptr) return std::nullopt;
    const std::optional<uint64_t> size = array_size(widen(*descriptor), (levels * ... * 1U));
    known = size.has_value();
    const Context context = current_context();
    return Request{size.value_or(0), {context.device, format::Kind::array}, context.id};
  };
  const CUresult result = count_allocation(
      describe, [&] { return real(handle, descriptor, levels...); },
      enter_block(Space::array, handle));
  if (known || !is_counted(result)) return result;
  with_process([&](Process& process) {
    process.recorder.problem(
        Text::format("an array of format 0x%x was made, whose size gpumem does not know",
                     static_cast<unsigned>(descriptor->Format))
            .view());
  });
  return result;
}

CUresult destroy_array(auto real, auto handle) {
  return count_release({Space::array, key_of(handle)}, [&] { return real(handle); });
}

}  // namespace
}  // namespace gpumem::shim

GPUMEM_ARRAY_HOOKS(GPUMEM_DEFINE_HOOK)
