// One of each kind of operation that the placement log names.
#include "test/programs/support.h"

namespace {

char host[4096];
CUdeviceptr unified(void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

void operations() {
  use_device(0);
  CUfunction kernel = load_kernel();
  const CUdeviceptr block = allocate(4096);
  void* pinned = nullptr;
  OK(cuMemHostAlloc(&pinned, 512, 0));
  CUdeviceptr managed = 0;
  OK(cuMemAllocManaged(&managed, 256, CU_MEM_ATTACH_GLOBAL));
  OK(cuLaunchKernel(kernel, 64, 1, 1, 256, 1, 1, 0, nullptr, nullptr, nullptr));
  OK(cuMemcpyHtoD_v2(block, host, 100));
  OK(cuMemcpyDtoHAsync_v2_ptsz(pinned, block, 101, nullptr));
  OK(cuMemcpy(block, managed, 102));
  OK(cuMemcpy(unified(pinned), unified(host), 103));
  OK(cuMemsetD32_v2(block, 0, 26));
  OK(cuMemsetD2D16Async(block, 512, 0, 4, 3, nullptr));
  OK(cuLaunchHostFunc(nullptr, [](void*) {}, nullptr));
  REFUSED(cuMemcpyHtoD_v2(0, host, 100));

  CUarray array = nullptr;
  const CUDA_ARRAY_DESCRIPTOR shape{16, 4, CU_AD_FORMAT_FLOAT, 1};
  OK(cuArrayCreate_v2(&array, &shape));
  CUDA_MEMCPY2D rows{};
  rows.srcMemoryType = CU_MEMORYTYPE_ARRAY;
  rows.srcArray = array;
  rows.dstMemoryType = CU_MEMORYTYPE_HOST;
  rows.dstHost = host;
  rows.dstPitch = rows.WidthInBytes = 64;
  rows.Height = 3;
  OK(cuMemcpy2D_v2(&rows));

  // What is captured runs only as the graph.
  CUstream stream = make_stream();
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  CUdeviceptr scratch = 0;
  OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  launch(kernel, stream);
  OK(cuMemsetD8Async(block, 0, 8, stream));
  OK(cuMemAllocAsync(&scratch, 2048, stream));
  OK(cuMemFreeAsync(scratch, stream));
  OK(cuStreamEndCapture(stream, &graph));
  OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
  OK(cuGraphLaunch(executable, nullptr));
  OK(cuCtxSynchronize());
}

void two_devices() {
  CUcontext first = use_device(0);
  const CUdeviceptr from = allocate(64);
  CUcontext second = use_device(1);
  const CUdeviceptr to = allocate(65);
  CUstream stream = make_stream();
  OK(cuCtxSetCurrent(first));
  OK(cuMemcpyPeerAsync(to, second, from, first, 64, stream));
  OK(cuStreamSynchronize(stream));
  std::printf("%p\n", static_cast<void*>(stream));
}

}  // namespace

int main(int count, char** arguments) {
  return run_scenario(count, arguments, {SCENARIO(operations), SCENARIO(two_devices)});
}
