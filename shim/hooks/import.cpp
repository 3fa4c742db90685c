// Memory that another process or API owns. It counts as `imported`, never towards a device.
#include "shim/hooks/counting.h"

namespace gpumem::shim {
namespace {

// The importing calls do not say how large the block is.
CUresult count_import(CUresult result, const CUdeviceptr* address, bool ends_with_context) {
  if (result != CUDA_SUCCESS) return result;
  const ContextId context = ends_with_context ? current_context().id : ContextId::none;
  const RelaxedCaptureMode relaxed;
  CUdeviceptr base = 0;
  size_t size = 0;
  const bool known = driver.cuMemGetAddressRange_v2(&base, &size, *address) == CUDA_SUCCESS;
  return on_success_by_caller(result, [&](Process& process) {
    if (!known) process.recorder.problem("the driver did not give the size of an imported block");
    process.ledger.import_address(*address, known ? size : 0, context);
  });
}

CUresult open_ipc(auto real, CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  return count_import(real(address, handle, flags), address, true);
}

CUresult import_pool_pointer(auto real, CUdeviceptr* address, auto... rest) {
  return count_import(real(address, rest...), address, false);
}

// Calls work(ledger, id of the current context) if the call succeeded.
CUresult in_context(CUresult result, auto work) {
  if (result != CUDA_SUCCESS) return result;
  const ContextId context = current_context().id;
  return on_success_by_caller(result, [&](Process& process) { work(process.ledger, context); });
}

CUresult import_external(auto real, CUexternalMemory* memory,
                         const CUDA_EXTERNAL_MEMORY_HANDLE_DESC* descriptor) {
  return in_context(real(memory, descriptor), [&](Ledger& ledger, ContextId context) {
    ledger.allocate_shared({Space::external, key_of(*memory)}, descriptor->size, kImportedPlace,
                           context);
  });
}

CUresult map_external_buffer(auto real, CUdeviceptr* address, CUexternalMemory memory,
                             const auto* descriptor) {
  return in_context(real(address, memory, descriptor), [&](Ledger& ledger, ContextId context) {
    ledger.derive({Space::address, *address}, {Space::external, key_of(memory)}, context);
  });
}

CUresult map_external_array(auto real, CUmipmappedArray* array, CUexternalMemory memory,
                            const auto* descriptor) {
  return in_context(real(array, memory, descriptor), [&](Ledger& ledger, ContextId context) {
    ledger.derive({Space::array, key_of(*array)}, {Space::external, key_of(memory)}, context);
  });
}

CUresult destroy_external(auto real, CUexternalMemory memory) {
  return count_release({Space::external, key_of(memory)}, [&] { return real(memory); });
}

}  // namespace
}  // namespace gpumem::shim

GPUMEM_IMPORT_HOOKS(GPUMEM_DEFINE_HOOK)
