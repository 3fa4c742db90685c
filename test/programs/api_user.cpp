// Uses gpumem's API, and prints what it answers.
#include <cinttypes>
#include <thread>

#include "gpumem/gpumem.h"
#include "test/programs/support.h"

namespace {

void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

void show(const char* device = "GPU:0") {
  gpumem_memory_info info{};
  const gpumem_status status = gpumem_get_memory_info(device, &info);
  std::printf("%d %" PRIu64 " %" PRIu64 " %" PRId64 " %" PRId64 "\n", status, info.current,
              info.peak, static_cast<int64_t>(info.in_use), static_cast<int64_t>(info.in_use_peak));
}

void show_memory() {
  gpumem_memory_totals memory{};
  gpumem_memory(&memory);
  std::printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %d %s\n", memory.num_bytes,
              memory.num_bytes_in_gpu, memory.num_data_buffers, memory.num_tensors,
              memory.unreliable, memory.num_reasons > 0 ? memory.reasons[0] : "-");
}

void show(std::initializer_list<int> statuses) {
  for (const int status : statuses) std::printf("%d ", status);
  std::puts("");
}

void counters() {
  show();  // before the driver has started
  use_device(0);
  allocate(100);
  OK(cuMemFree_v2(allocate(5000)));
  show("/job:localhost/replica:0/task:0/device:GPU:0");
  gpumem_reset_memory_stats("cuda:0");
  show();
  OK(cuMemFree_v2(allocate(20)));
  show();
  gpumem_reset_memory_stats(nullptr);
  show();
  void* pinned = nullptr;
  OK(cuMemAllocHost_v2(&pinned, 3));
  show_memory();
}

void mistakes() {
  use_device(0);
  gpumem_memory_info info{};
  int grows = 0;
  int on_host = 0;
  show({gpumem_get_memory_info("CPU:0", &info), gpumem_get_memory_info("GPU:99", &info),
        gpumem_get_memory_info("", &info), gpumem_get_memory_info(nullptr, &info),
        gpumem_get_memory_info("0", nullptr), gpumem_reset_memory_stats("CPU:0"),
        gpumem_get_memory_growth("GPU:99", &grows), gpumem_memory(nullptr)});
  show({gpumem_scope_begin(nullptr), gpumem_scope_end(), gpumem_tidy_end(nullptr),
        gpumem_keep(&on_host), gpumem_keep(nullptr), gpumem_pool_allocate(&on_host, 4),
        gpumem_pool_free(&on_host)});
  allocate(1);
}

void tidy() {
  use_device(0);
  const gpumem::Scope scope("setup");
  gpumem::Tidy outer("outer");
  OK(cuMemFree_v2(allocate(1)));
  gpumem::keep(static_cast<char*>(pointer(allocate(20))) + 5);
  std::thread([] {
    use_device(0);
    OK(cuMemFree_v2(allocate(1)));
  }).join();
  gpumem::Tidy inner("inner");
  allocate(300);
  const CUdeviceptr result = allocate(4000);
  const gpumem_leftovers first = inner.end();
  OK(cuMemFree_v2(result));
  allocate(50'000);
  const gpumem_leftovers second = outer.end();
  std::printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", first.bytes, first.count,
              second.bytes, second.count);
  // A kept block may still be freed.
  const CUdeviceptr cache = allocate(600'000);
  gpumem_keep(pointer(cache));
  OK(cuMemFree_v2(cache));
}

[[gnu::noinline]] void take(CUdeviceptr address, size_t size) {
  if (gpumem_pool_allocate(pointer(address), size) > GPUMEM_NOT_PROFILED) std::abort();
}

void pool() {
  use_device(0);
  const CUdeviceptr arena = allocate(64 * MiB);
  allocate(11);
  for (size_t step = 0; step < 10; ++step) {
    const gpumem::Scope scope("step");
    take(arena + 32 * MiB, MiB);
    take(arena + 1000 * step, 1000);
    gpumem_pool_free(pointer(arena + 32 * MiB));
  }
  show();
  gpumem_reset_memory_stats("0");
  show();
  show({gpumem_pool_allocate(pointer(arena), 8),
        gpumem_pool_allocate(pointer(arena + 63 * MiB), size_t{1} << 50)});
  // Giving up a segment gives up its blocks.
  const CUdeviceptr scratch = allocate(MiB);
  take(scratch, 77);
  OK(cuMemFree_v2(scratch));
  show_memory();
}

void waiting_pool() {
  use_device(0);
  const CUdeviceptr arena = allocate(12'000 * MiB);
  take(arena, 30);
  take(arena + 512, 500);
  gpumem_pool_free(pointer(arena + 512));
  std::puts("ready");
  std::fflush(stdout);
  std::getchar();
  show();
}

void growth() {
  use_device(0);
  size_t free = 0;
  size_t total = 0;
  OK(cuMemGetInfo_v2(&free, &total));
  for (const size_t size : {MiB, total / 4 * 3}) {
    allocate(size);
    int grows = -1;
    show({gpumem_get_memory_growth("GPU:0", &grows), grows});
  }
}

void placement() {
  use_device(0);
  allocate(1);
  gpumem_set_log_device_placement(1);
  allocate(2);
  gpumem_set_log_device_placement(0);
  allocate(3);
}

void missed() {
  use_device(0);
  allocate(1);
  cuMemFree_v2(0x1234);  // which the bare driver accepts
  show_memory();
}

void usage() {
  gpumem_usage devices[1] = {};
  size_t count = 1;
  const int outside = gpumem_tidy_usage(devices, &count, nullptr);
  use_device(0);
  OK(cuMemFree_v2(allocate(9000)));
  gpumem::keep(pointer(allocate(100)));
  const gpumem::Tidy tidy("work");
  OK(cuMemFree_v2(allocate(500)));
  gpumem_reset_memory_stats(nullptr);
  const gpumem::Scope inner("inner");
  allocate(20);
  show({outside, gpumem_tidy_usage(nullptr, &count, nullptr),
        gpumem_tidy_usage(devices, &count, nullptr), count > 0});
  std::printf("%" PRIu64 " %" PRIu64 " %" PRId64 " %" PRIu64 "\n", devices[0].allocations,
              devices[0].peak, static_cast<int64_t>(devices[0].in_use_peak), devices[0].unkept);
}

void mapped_pool() {
  use_device(0);
  CUdeviceptr start = 0;
  OK(cuMemAddressReserve(&start, 6 * MiB, 0, 0, 0));
  const CUmemAllocationProp properties = device_memory(0);
  for (size_t offset = 0; offset < 6 * MiB; offset += 2 * MiB) {
    CUmemGenericAllocationHandle handle = 0;
    OK(cuMemCreate(&handle, 2 * MiB, &properties, 0));
    OK(cuMemMap(start + offset, 2 * MiB, 0, handle, 0));
  }
  gpumem_pool_allocate(pointer(start), 100);
  gpumem_pool_allocate(pointer(start + 2 * MiB - 500), 1000);
  gpumem_pool_allocate(pointer(start + 6 * MiB - 100), 100);
}

void no_cuda() {
  gpumem::Tidy scope("idle");
  show_memory();
}

}  // namespace

int main(int count, char** arguments) {
  return run_scenario(
      count, arguments,
      {SCENARIO(counters), SCENARIO(mistakes), SCENARIO(tidy), SCENARIO(pool),
       SCENARIO(waiting_pool), SCENARIO(growth), SCENARIO(placement), SCENARIO(missed),
       SCENARIO(usage), SCENARIO(mapped_pool), SCENARIO(no_cuda)});
}
