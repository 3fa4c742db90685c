#include "shim/hooks/uses.h"

#include "shim/hooks/hook.h"
#include "shim/loader/foreign.h"
#include "shim/process/caller.h"

namespace gpumem::shim {
namespace {

using format::WorkKind;

bool is_in_operator() {
  const ThreadState* thread = this_thread();
  return thread == nullptr || thread->work.outermost_operator != nullptr;
}

bool add_pointers(const void* bytes, uint64_t size, Vec<uint64_t>& words) {
  const Ledger& ledger = existing_process()->ledger;
  for (uint64_t offset = 0; offset + 8 <= size; offset += 8) {
    const auto word = field<uint64_t>(bytes, static_cast<ptrdiff_t>(offset));
    if (ledger.may_be_in_a_block(word) && (words.empty() || words.back() != word) &&
        !words.push(word))
      return false;
  }
  return true;
}

// A launch takes a CUfunction or a CUkernel, and drivers before 12.4 describe neither.
bool add_arguments(CUfunction function, void** arguments, Vec<uint64_t>& words) {
  const RelaxedCaptureMode relaxed;
  const auto kernel = reinterpret_cast<CUkernel>(function);
  size_t offset = 0;
  size_t size = 0;
  const bool is_function = driver.cuFuncGetParamInfo(function, 0, &offset, &size) == CUDA_SUCCESS;
  for (size_t index = 0;; ++index) {
    const CUresult result = is_function
                                ? driver.cuFuncGetParamInfo(function, index, &offset, &size)
                                : driver.cuKernelGetParamInfo(kernel, index, &offset, &size);
    // A kernel with no parameter cannot be told from a handle that the driver does not describe.
    if (result != CUDA_SUCCESS) return result == CUDA_ERROR_INVALID_VALUE && index > 0;
    if (!add_pointers(arguments[index], size, words)) return false;
  }
}

bool add_buffer(void** extra, Vec<uint64_t>& words) {
  const void* buffer = nullptr;
  const size_t* size = nullptr;
  for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE) size = static_cast<const size_t*>(extra[1]);
  }
  return buffer != nullptr && size != nullptr && add_pointers(buffer, *size, words);
}

CUresult escaped(CUresult result, uint64_t address) {
  if (is_advised(result)) note_uses(WorkKind::escape, {&address, 1});
  return result;
}

CUresult make_texture(auto real, CUtexObject* texture, const CUDA_RESOURCE_DESC* resource,
                      auto... rest) {
  const CUresult result = real(texture, resource, rest...);
  if (result != CUDA_SUCCESS) return result;
  if (resource->resType == CU_RESOURCE_TYPE_LINEAR) escaped(result, resource->res.linear.devPtr);
  if (resource->resType == CU_RESOURCE_TYPE_PITCH2D) escaped(result, resource->res.pitch2D.devPtr);
  return result;
}

CUresult bind_texture(auto real, auto first, auto second, auto address, auto last) {
  return escaped(real(first, second, address, last), address);
}

CUresult make_tensor_map(auto real, CUtensorMap* map, auto type, auto rank, void* address,
                         auto... rest) {
  return escaped(real(map, type, rank, address, rest...), key_of(address));
}

CUresult redirect_tensor_map(auto real, CUtensorMap* map, void* address) {
  return escaped(real(map, address), key_of(address));
}

CUresult share_block(auto real, CUipcMemHandle* handle, CUdeviceptr address) {
  return escaped(real(handle, address), address);
}

}  // namespace

void note_uses(WorkKind kind, std::span<const uint64_t> words) {
  if (is_in_operator()) return;
  with_caller([&](Process& process) {
    process.uses.begin_work({kind}, process.ledger.origin().caller.stack, "");
    for (const uint64_t word : words) {
      if (process.ledger.may_be_in_a_block(word))
        process.uses.note(format::EventType::use, 0, 0, word);
    }
    process.uses.note(format::EventType::work_end);
  });
}

void note_launch_uses(CUfunction function, void** arguments, void** extra) {
  if (is_in_operator()) return;
  Vec<uint64_t> words;
  const bool is_known = arguments != nullptr ? add_arguments(function, arguments, words)
                                             : extra != nullptr && add_buffer(extra, words);
  note_uses(is_known ? WorkKind::launch : WorkKind::blind_launch, words);
}

void note_upload(const void* bytes, uint64_t size) {
  Vec<uint64_t> words;
  if (is_in_operator()) return;
  if (!add_pointers(bytes, size, words))
    existing_process()->recorder.mark_lost(format::kLostMemory);
  if (!words.empty()) note_uses(WorkKind::escape, words);
}

}  // namespace gpumem::shim

GPUMEM_ESCAPE_HOOKS(GPUMEM_DEFINE_HOOK)
