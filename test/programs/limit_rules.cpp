// What a program sees of a card that is limited to 64 MiB.
#include <atomic>
#include <thread>

#include "test/programs/support.h"

namespace {

constexpr CUresult kFull = CUDA_ERROR_OUT_OF_MEMORY;

void show_sizes() {
  size_t free = 0;
  size_t total = 0;
  size_t device_total = 0;
  OK(cuMemGetInfo_v2(&free, &total));
  OK(cuDeviceTotalMem_v2(&device_total, 0));
  std::printf("%zu %zu %zu\n", free, total, device_total);
}

CUgraphExec graph_of(CUstream stream, size_t size) {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  for (int round = 0; round < 2; ++round) {
    CUdeviceptr block = 0;
    OK(cuMemAllocAsync(&block, size, stream));
    OK(cuMemFreeAsync(block, stream));
  }
  OK(cuStreamEndCapture(stream, &graph));
  OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
  return executable;
}

void every_kind() {
  use_device(0);
  show_sizes();
  allocate(60 * MiB);
  show_sizes();

  CUdeviceptr address = 0;
  size_t pitch = 0;
  CUstream stream = make_stream();
  EXPECT(kFull, cuMemAlloc_v2(&address, 4 * MiB + 1));
  EXPECT(kFull, cuMemAllocPitch_v2(&address, &pitch, 4, 10'000, 4));
  EXPECT(kFull, cuMemAllocAsync(&address, 5 * MiB, stream));
  CUmemGenericAllocationHandle handle = 0;
  const CUmemAllocationProp properties = device_memory(0);
  EXPECT(kFull, cuMemCreate(&handle, 6 * MiB, &properties, 0));
  CUarray array = nullptr;
  const CUDA_ARRAY_DESCRIPTOR shape{1024, 1792, CU_AD_FORMAT_FLOAT, 1};
  EXPECT(kFull, cuArrayCreate_v2(&array, &shape));
  EXPECT(kFull, cuGraphLaunch(graph_of(stream, 5 * MiB), stream));

  OK(cuGraphLaunch(graph_of(stream, 3 * MiB), stream));
  OK(cuMemAllocManaged(&address, 100 * MiB, CU_MEM_ATTACH_GLOBAL));
  REFUSED(cuMemAlloc_v2(nullptr, MiB));
  allocate(4 * MiB);
  show_sizes();
}

void race() {
  CUcontext context = use_device(0);
  std::atomic<int> granted = 0;
  std::thread threads[8];
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      OK(cuCtxSetCurrent(context));
      for (CUdeviceptr block = 0; cuMemAlloc_v2(&block, 4096) == CUDA_SUCCESS;) ++granted;
    });
  }
  for (std::thread& thread : threads) thread.join();
  std::printf("%d\n", granted.load());
}

}  // namespace

int main(int count, char** arguments) {
  return run_scenario(count, arguments, {SCENARIO(every_kind), SCENARIO(race)});
}
