// The one table of hooks. A line gives the driver's exported name, its number of parameters and
// the function that handles it. The export, the dlsym answer and the resolver's answer follow.
// test/e2e/unhooked.txt lists what is left alone, and why.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "shim/loader/cuda_api.h"

// clang-format off
#define GPUMEM_RESOLVER_HOOKS(X) \
  X(cuGetProcAddress, 4, get_proc_address) \
  X(cuGetProcAddress_v2, 5, get_proc_address)

#define GPUMEM_CONTEXT_HOOKS(X) \
  X(cuInit, 1, init) \
  X(cuCtxCreate, 3, create_context) \
  X(cuCtxCreate_v2, 3, create_context) \
  X(cuCtxCreate_v3, 5, create_context) \
  X(cuCtxCreate_v4, 4, create_context) \
  X(cuCtxDestroy, 1, destroy_context) \
  X(cuCtxDestroy_v2, 1, destroy_context) \
  X(cuCtxAttach, 2, attach_context) \
  X(cuCtxDetach, 1, detach_context) \
  X(cuDevicePrimaryCtxRetain, 2, retain_primary) \
  X(cuDevicePrimaryCtxRelease, 1, release_primary) \
  X(cuDevicePrimaryCtxRelease_v2, 1, release_primary) \
  X(cuDevicePrimaryCtxReset, 1, reset_primary) \
  X(cuDevicePrimaryCtxReset_v2, 1, reset_primary) \
  X(cuGreenCtxCreate, 4, create_green_context) \
  X(cuGreenCtxDestroy, 1, destroy_green_context) \
  X(cuCtxFromGreenCtx, 2, convert_green_context)

#define GPUMEM_MEMORY_HOOKS(X) \
  X(cuMemAlloc, 2, allocate_plain) \
  X(cuMemAlloc_v2, 2, allocate_plain) \
  X(cuMemAllocPitch, 5, allocate_pitched) \
  X(cuMemAllocPitch_v2, 5, allocate_pitched) \
  X(cuMemAllocManaged, 3, allocate_managed) \
  X(cuMemAllocHost, 2, allocate_pinned) \
  X(cuMemAllocHost_v2, 2, allocate_pinned) \
  X(cuMemHostAlloc, 3, allocate_pinned) \
  X(cuMemHostRegister, 3, register_pinned) \
  X(cuMemHostRegister_v2, 3, register_pinned) \
  X(cuMemFree, 1, free_address) \
  X(cuMemFree_v2, 1, free_address) \
  X(cuMemFreeHost, 1, free_address) \
  X(cuMemHostUnregister, 1, free_address)

#define GPUMEM_POOL_HOOKS(X) \
  X(cuMemAllocAsync, 3, allocate_async) \
  X(cuMemAllocAsync_ptsz, 3, allocate_async) \
  X(cuMemAllocFromPoolAsync, 4, allocate_from_pool) \
  X(cuMemAllocFromPoolAsync_ptsz, 4, allocate_from_pool) \
  X(cuMemFreeAsync, 2, free_async) \
  X(cuMemFreeAsync_ptsz, 2, free_async) \
  X(cuMemPoolCreate, 2, create_pool) \
  X(cuDeviceGetDefaultMemPool, 2, get_device_pool) \
  X(cuDeviceGetMemPool, 2, get_device_pool) \
  X(cuMemGetDefaultMemPool, 3, get_location_pool) \
  X(cuMemGetMemPool, 3, get_location_pool)

#define GPUMEM_VIRTUAL_MEMORY_HOOKS(X) \
  X(cuMemCreate, 4, create_handle) \
  X(cuMulticastCreate, 2, create_multicast) \
  X(cuMulticastAddDevice, 2, use_multicast) \
  X(cuMulticastBindAddr, 5, use_multicast) \
  X(cuMulticastBindAddr_v2, 6, use_multicast) \
  X(cuMulticastBindMem, 6, use_multicast) \
  X(cuMulticastBindMem_v2, 7, use_multicast) \
  X(cuMemRelease, 1, release_handle) \
  X(cuMemRetainAllocationHandle, 2, retain_handle) \
  X(cuMemMap, 5, map) \
  X(cuMemUnmap, 2, unmap) \
  X(cuMemAddressFree, 2, free_addresses) \
  X(cuMemMapArrayAsync, 3, map_array) \
  X(cuMemMapArrayAsync_ptsz, 3, map_array) \
  X(cuMemExportToShareableHandle, 4, export_handle) \
  X(cuMemImportFromShareableHandle, 3, import_handle)

#define GPUMEM_ARRAY_HOOKS(X) \
  X(cuArrayCreate, 2, create_array) \
  X(cuArrayCreate_v2, 2, create_array) \
  X(cuArray3DCreate, 2, create_array) \
  X(cuArray3DCreate_v2, 2, create_array) \
  X(cuMipmappedArrayCreate, 3, create_array) \
  X(cuArrayDestroy, 1, destroy_array) \
  X(cuMipmappedArrayDestroy, 1, destroy_array)

#define GPUMEM_IMPORT_HOOKS(X) \
  X(cuIpcOpenMemHandle, 3, open_ipc) \
  X(cuIpcOpenMemHandle_v2, 3, open_ipc) \
  X(cuIpcCloseMemHandle, 1, free_address) \
  X(cuMemPoolImportPointer, 3, import_pool_pointer) \
  X(cuImportExternalMemory, 2, import_external) \
  X(cuExternalMemoryGetMappedBuffer, 3, map_external_buffer) \
  X(cuExternalMemoryGetMappedMipmappedArray, 3, map_external_array) \
  X(cuDestroyExternalMemory, 1, destroy_external)

#define GPUMEM_STREAM_HOOKS(X) \
  X(cuStreamCreate, 2, create_stream) \
  X(cuStreamCreateWithPriority, 3, create_stream) \
  X(cuGreenCtxStreamCreate, 4, create_green_stream) \
  X(cuStreamDestroy, 1, destroy_stream) \
  X(cuStreamDestroy_v2, 1, destroy_stream) \
  X(cuStreamBeginCapture, 1, begin_capture) \
  X(cuStreamBeginCapture_ptsz, 1, begin_capture) \
  X(cuStreamBeginCapture_v2, 2, begin_capture) \
  X(cuStreamBeginCapture_v2_ptsz, 2, begin_capture) \
  X(cuStreamBeginCaptureToGraph, 6, begin_capture) \
  X(cuStreamBeginCaptureToGraph_ptsz, 6, begin_capture) \
  X(cuStreamEndCapture, 2, end_capture) \
  X(cuStreamEndCapture_ptsz, 2, end_capture)

#define GPUMEM_GRAPH_HOOKS(X) \
  X(cuGraphInstantiate, 5, instantiate_with_log) \
  X(cuGraphInstantiate_v2, 5, instantiate_with_log) \
  X(cuGraphInstantiateWithFlags, 3, instantiate_with_flags) \
  X(cuGraphInstantiateWithParams, 3, instantiate_with_parameters) \
  X(cuGraphInstantiateWithParams_ptsz, 3, instantiate_with_parameters) \
  X(cuGraphExecUpdate, 4, update_graph) \
  X(cuGraphExecUpdate_v2, 3, update_graph) \
  X(cuGraphExecDestroy, 1, destroy_graph) \
  X(cuGraphLaunch, 2, launch_graph) \
  X(cuGraphLaunch_ptsz, 2, launch_graph)

#define GPUMEM_LAUNCH_HOOKS(X) \
  X(cuLaunchKernel, 11, launch_kernel) \
  X(cuLaunchKernel_ptsz, 11, launch_kernel) \
  X(cuLaunchCooperativeKernel, 10, launch_kernel) \
  X(cuLaunchCooperativeKernel_ptsz, 10, launch_kernel) \
  X(cuLaunchKernelEx, 4, launch_configured) \
  X(cuLaunchKernelEx_ptsz, 4, launch_configured) \
  X(cuLaunchCooperativeKernelMultiDevice, 3, launch_on_devices) \
  X(cuLaunch, 1, launch_legacy) \
  X(cuLaunchGrid, 3, launch_legacy) \
  X(cuLaunchGridAsync, 4, launch_legacy_async)

#define GPUMEM_MODULE_HOOKS(X) \
  X(cuModuleGetFunction, 3, get_function) \
  X(cuLibraryGetKernel, 3, get_kernel) \
  X(cuKernelGetFunction, 2, get_kernel_function) \
  X(cuModuleUnload, 1, unload) \
  X(cuLibraryUnload, 1, unload)

// The rest change no figure, so a version of them that we do not know is left alone.
#define GPUMEM_CAPACITY_HOOKS(X) \
  X(cuMemGetInfo, 2, get_memory_info) \
  X(cuMemGetInfo_v2, 2, get_memory_info) \
  X(cuDeviceTotalMem, 2, get_total_memory) \
  X(cuDeviceTotalMem_v2, 2, get_total_memory)

// A function and its form for the per-thread default stream; THREE_ also has the 32-bit original.
#define GPUMEM_TWO_FORMS(X, name, per_thread, ...) X(name, __VA_ARGS__) X(name##per_thread, __VA_ARGS__)
#define GPUMEM_THREE_FORMS(X, name, per_thread, ...) \
  X(name, __VA_ARGS__) GPUMEM_TWO_FORMS(X, name##_v2, per_thread, __VA_ARGS__)

#define GPUMEM_POOL_RESERVE_HOOKS(X) \
  GPUMEM_TWO_FORMS(X, cuStreamSynchronize, _ptsz, 1, shrink_pools) \
  X(cuCtxSynchronize, 0, shrink_pools) \
  X(cuCtxSynchronize_v2, 1, shrink_pools) \
  X(cuEventSynchronize, 1, shrink_pools) \
  X(cuMemPoolTrimTo, 2, shrink_pools) \
  X(cuDeviceGraphMemTrim, 1, shrink_pools) \
  X(cuMemPoolDestroy, 1, destroy_pool)

#define GPUMEM_COPY_HOOKS(X) \
  GPUMEM_TWO_FORMS(X, cuMemcpy, _ptds, 3, copy_unified) \
  GPUMEM_TWO_FORMS(X, cuMemcpyAsync, _ptsz, 4, copy_unified) \
  GPUMEM_TWO_FORMS(X, cuMemcpyWithAttributesAsync, _ptsz, 5, copy_unified) \
  GPUMEM_TWO_FORMS(X, cuMemcpyPeer, _ptds, 5, copy_peer) \
  GPUMEM_TWO_FORMS(X, cuMemcpyPeerAsync, _ptsz, 6, copy_peer) \
  GPUMEM_THREE_FORMS(X, cuMemcpyHtoD, _ptds, 3, copy_linear) \
  GPUMEM_THREE_FORMS(X, cuMemcpyHtoDAsync, _ptsz, 4, copy_linear) \
  GPUMEM_THREE_FORMS(X, cuMemcpyDtoH, _ptds, 3, copy_linear) \
  GPUMEM_THREE_FORMS(X, cuMemcpyDtoHAsync, _ptsz, 4, copy_linear) \
  GPUMEM_THREE_FORMS(X, cuMemcpyDtoD, _ptds, 3, copy_linear) \
  GPUMEM_THREE_FORMS(X, cuMemcpyDtoDAsync, _ptsz, 4, copy_linear) \
  GPUMEM_THREE_FORMS(X, cuMemcpyDtoA, _ptds, 4, copy_to_array) \
  GPUMEM_THREE_FORMS(X, cuMemcpyHtoA, _ptds, 4, copy_to_array) \
  GPUMEM_THREE_FORMS(X, cuMemcpyHtoAAsync, _ptsz, 5, copy_to_array) \
  GPUMEM_THREE_FORMS(X, cuMemcpyAtoD, _ptds, 4, copy_from_array) \
  GPUMEM_THREE_FORMS(X, cuMemcpyAtoH, _ptds, 4, copy_from_array) \
  GPUMEM_THREE_FORMS(X, cuMemcpyAtoHAsync, _ptsz, 5, copy_from_array) \
  GPUMEM_THREE_FORMS(X, cuMemcpyAtoA, _ptds, 5, copy_between_arrays) \
  GPUMEM_THREE_FORMS(X, cuMemcpy2D, _ptds, 1, copy_described) \
  GPUMEM_THREE_FORMS(X, cuMemcpy2DUnaligned, _ptds, 1, copy_described) \
  GPUMEM_THREE_FORMS(X, cuMemcpy2DAsync, _ptsz, 2, copy_described) \
  GPUMEM_THREE_FORMS(X, cuMemcpy3D, _ptds, 1, copy_described) \
  GPUMEM_THREE_FORMS(X, cuMemcpy3DAsync, _ptsz, 2, copy_described) \
  GPUMEM_TWO_FORMS(X, cuMemcpy3DPeer, _ptds, 1, copy_described) \
  GPUMEM_TWO_FORMS(X, cuMemcpy3DPeerAsync, _ptsz, 2, copy_described) \
  GPUMEM_TWO_FORMS(X, cuMemcpyBatchAsync, _ptsz, 9, copy_batch) \
  GPUMEM_TWO_FORMS(X, cuMemcpyBatchAsync_v2, _ptsz, 8, copy_batch) \
  GPUMEM_TWO_FORMS(X, cuMemcpy3DBatchAsync, _ptsz, 5, copy_boxes) \
  GPUMEM_TWO_FORMS(X, cuMemcpy3DBatchAsync_v2, _ptsz, 4, copy_boxes) \
  GPUMEM_TWO_FORMS(X, cuMemcpy3DWithAttributesAsync, _ptsz, 3, copy_box) \
  GPUMEM_THREE_FORMS(X, cuMemsetD8, _ptds, 3, set_linear) \
  GPUMEM_THREE_FORMS(X, cuMemsetD16, _ptds, 3, set_linear) \
  GPUMEM_THREE_FORMS(X, cuMemsetD32, _ptds, 3, set_linear) \
  GPUMEM_TWO_FORMS(X, cuMemsetD8Async, _ptsz, 4, set_linear) \
  GPUMEM_TWO_FORMS(X, cuMemsetD16Async, _ptsz, 4, set_linear) \
  GPUMEM_TWO_FORMS(X, cuMemsetD32Async, _ptsz, 4, set_linear) \
  GPUMEM_THREE_FORMS(X, cuMemsetD2D8, _ptds, 5, set_rows) \
  GPUMEM_THREE_FORMS(X, cuMemsetD2D16, _ptds, 5, set_rows) \
  GPUMEM_THREE_FORMS(X, cuMemsetD2D32, _ptds, 5, set_rows) \
  GPUMEM_TWO_FORMS(X, cuMemsetD2D8Async, _ptsz, 6, set_rows) \
  GPUMEM_TWO_FORMS(X, cuMemsetD2D16Async, _ptsz, 6, set_rows) \
  GPUMEM_TWO_FORMS(X, cuMemsetD2D32Async, _ptsz, 6, set_rows)

#define GPUMEM_HOST_FUNCTION_HOOKS(X) \
  GPUMEM_TWO_FORMS(X, cuLaunchHostFunc, _ptsz, 3, launch_on_host) \
  GPUMEM_TWO_FORMS(X, cuLaunchHostFunc_v2, _ptsz, 4, launch_on_host) \
  GPUMEM_TWO_FORMS(X, cuStreamAddCallback, _ptsz, 4, launch_on_host)

#define GPUMEM_ESCAPE_HOOKS(X) \
  X(cuTexObjectCreate, 4, make_texture) \
  X(cuTexRefSetAddress, 4, bind_texture) \
  X(cuTexRefSetAddress_v2, 4, bind_texture) \
  X(cuTexRefSetAddress2D, 4, bind_texture) \
  X(cuTexRefSetAddress2D_v2, 4, bind_texture) \
  X(cuTexRefSetAddress2D_v3, 4, bind_texture) \
  X(cuTensorMapEncodeTiled, 12, make_tensor_map) \
  X(cuTensorMapEncodeIm2col, 15, make_tensor_map) \
  X(cuTensorMapEncodeIm2colWide, 16, make_tensor_map) \
  X(cuTensorMapReplaceAddress, 2, redirect_tensor_map) \
  X(cuIpcGetMemHandle, 2, share_block)

#define GPUMEM_HOOKS(X) \
  GPUMEM_RESOLVER_HOOKS(X) GPUMEM_CONTEXT_HOOKS(X) GPUMEM_MEMORY_HOOKS(X) GPUMEM_POOL_HOOKS(X) \
  GPUMEM_VIRTUAL_MEMORY_HOOKS(X) GPUMEM_ARRAY_HOOKS(X) GPUMEM_IMPORT_HOOKS(X) \
  GPUMEM_STREAM_HOOKS(X) GPUMEM_GRAPH_HOOKS(X) GPUMEM_LAUNCH_HOOKS(X) GPUMEM_MODULE_HOOKS(X) \
  GPUMEM_CAPACITY_HOOKS(X) GPUMEM_POOL_RESERVE_HOOKS(X) GPUMEM_COPY_HOOKS(X) \
  GPUMEM_HOST_FUNCTION_HOOKS(X) GPUMEM_ESCAPE_HOOKS(X)
// clang-format on

namespace gpumem::shim {

#define GPUMEM_HOOK_ID(name, arity, handler) name,
enum class Hook : uint16_t { GPUMEM_HOOKS(GPUMEM_HOOK_ID) };
#undef GPUMEM_HOOK_ID

#define GPUMEM_HOOK_NAME(name, arity, handler) #name,
inline constexpr std::string_view kHookNames[] = {GPUMEM_HOOKS(GPUMEM_HOOK_NAME)};
#undef GPUMEM_HOOK_NAME

inline constexpr size_t kHookCount = std::size(kHookNames);

// A function's versions and its _ptsz forms are one family: the name up to its first underscore.
constexpr std::string_view family_of(std::string_view name) {
  return {name.data(), std::min(name.find('_'), name.size())};
}

// The first hook of the name's family, or kHookCount if we hook none.
constexpr size_t first_of_family(std::string_view name) {
  size_t index = 0;
  while (index < kHookCount && family_of(kHookNames[index]) != family_of(name)) ++index;
  return index;
}

// Whether a call of this name would change the figures. True also for versions newer than ours,
// and for a function that our oldest supported headers lack.
constexpr bool changes_figures(std::string_view name) {
  return first_of_family(name) < static_cast<size_t>(Hook::cuMemGetInfo) ||
         family_of(name) == "cuStreamBeginRecaptureToGraph";
}

constexpr bool is_tracked(std::string_view name) {
  return first_of_family(name) < kHookCount || changes_figures(name);
}

}  // namespace gpumem::shim
