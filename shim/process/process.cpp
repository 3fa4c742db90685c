#include "shim/process/process.h"

#include <sys/mman.h>

#include "shim/base/guest.h"
#include "shim/loader/driver.h"
#include "shim/process/lineage.h"
#include "shim/process/settings.h"

namespace gpumem::shim {
namespace {

constinit Root no_root{};
constinit std::atomic<bool> has_used_cuda = false;  // a forked child inherits this

void wait_for_unwinders() {
  Root& page = *root;
  ++page.forks;
  ++page.forking;
  // Bounded, since one of them may be waiting for something that this thread holds.
  for (int attempt = 0; attempt < 10'000 && page.unwinding > (is_unwinding ? 1 : 0); ++attempt) {
    const KeepThreadState keep_thread_state;
    usleep(100);
  }
}

Root* map_root() {
  Root* current = root.load(std::memory_order_acquire);
  if (current != &no_root) return current;
  void* page =
      mmap(nullptr, sizeof(Root), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return nullptr;
  madvise(page, sizeof(Root), MADV_WIPEONFORK);
  if (!root.compare_exchange_strong(current, new (page) Root{}, std::memory_order_acq_rel)) {
    munmap(page, sizeof(Root));
    return current;
  }
  // The last is for kernels and sandboxes that ignore the advice.
  pthread_atfork(
      wait_for_unwinders, [] { --root.load()->forking; }, [] { new (root.load()) Root{}; });
  return root;
}

Process* create_process() {
  Root* page = map_root();
  if (page == nullptr || holding_lock) return nullptr;
  const Settings& run = settings();
  holding_lock = true;
  pthread_mutex_lock(&page->lock);
  Process* process = page->process.load(std::memory_order_relaxed);
  if (process == nullptr) {
    process = create<Process>();
    if (process != nullptr) {
      process->pid = getpid();
      process->settings = &run;
      process->ledger.set_limit(run.limit);
      process->scopes.choose_step(run.step_scope.view());
      process->recorder.live().placement = run.placement;
      page->process.store(process, std::memory_order_release);
    }
  }
  pthread_mutex_unlock(&page->lock);
  holding_lock = false;
  return process;
}

void start_recording(Process& process) {
  if (process.recording) return;
  const Settings& run = *process.settings;
  tell_if_stray(run);
  process.recorder.open(run);
  // Only through shared memory can the watcher learn that the steps are done.
  if (run.steps != 0 && process.recorder.is_shared() &&
      run.watcher.view().ends_with(Text::format("@%s", format::process_space().c_str()).view())) {
    process.scopes.ask_steps(run.steps);
  } else if (run.steps != 0) {
    const Text message(
        "--steps cannot watch this process from where `gpumem run` is; on another host or in a "
        "container, start `gpumem run` there");
    warn(message);
    process.recorder.finding(FindingKind::steps_not_watched, message.view());
  }
  if (!run.other_nvtx_tool.empty()) {
    process.recorder.finding(
        FindingKind::nvtx_off,
        Text::format(
            "NVTX ranges are not scopes here, since NVTX_INJECTION64_PATH names another tool, %s",
            run.other_nvtx_tool.c_str())
            .view());
  }
  if (run.advises) process.recorder.append(format::record::Advised{});
  process.advises = run.advises;
  has_used_cuda = process.recording = true;
}

format::DeviceIdentity identify(CUdevice device) {
  format::DeviceIdentity identity{};
  if (driver.cuDeviceGetName(identity.name, sizeof identity.name - 1, device) != CUDA_SUCCESS) {
    identity = {};
  }
  // Only the newer form tells MIG instances apart.
  CUuuid uuid{};
  if (driver.cuDeviceGetUuid_v2(&uuid, device) == CUDA_SUCCESS ||
      driver.cuDeviceGetUuid(&uuid, device) == CUDA_SUCCESS) {
    std::memcpy(identity.uuid, uuid.bytes, sizeof identity.uuid);
  }
  size_t capacity = 0;
  if (driver.cuDeviceTotalMem_v2(&capacity, device) == CUDA_SUCCESS) identity.capacity = capacity;
  return identity;
}

uint32_t resident_threads(CUdevice device) {
  int processors = 0;
  int each = 0;
  driver.cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  driver.cuDeviceGetAttribute(&each, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device);
  return processors * each;
}

void identify_devices(Process& process) {
  int count = 0;
  const CUresult result = driver.cuDeviceGetCount(&count);
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_SUPPORTED) return;  // not initialised yet
  Vec<format::DeviceIdentity> devices;
  uint32_t threads[format::kMaxDevices] = {};
  for (CUdevice device = 0; device < count && format::is_device(device); ++device) {
    if (!devices.push(identify(device))) break;
    threads[device] = resident_threads(device);
  }
  with_lock(process, [&](Process&) {
    if (process.devices_known.exchange(true)) return;
    process.recorder.set_devices(devices, process.settings->limit);
    for (format::Account device = 0; device < format::kMaxDevices; ++device)
      process.recorder.set_threads(device, threads[device]);
  });
}

}  // namespace

constinit std::atomic<Root*> root = &no_root;
constinit thread_local bool holding_lock = false;
constinit thread_local bool is_unwinding = false;

bool is_idle_child() {
  const Process* process = existing_process();
  return has_used_cuda && (process == nullptr || !process->recording);
}

Process* quiet_process() {
  if (Process* process = existing_process()) return process;
  const KeepThreadState keep_thread_state;
  return create_process();
}

Process* start_process() {
  const KeepThreadState keep_thread_state;
  Process* process = quiet_process();
  if (process != nullptr && !process->recording) with_lock(*process, start_recording);
  if (process != nullptr && driver.attached) identify_devices(*process);
  return process;
}

}  // namespace gpumem::shim
