#include "analyzer/live/live_process.h"

#include <sys/mman.h>

#include <algorithm>
#include <thread>

#include "analyzer/base/error.h"
#include "analyzer/base/io.h"
#include "analyzer/base/strings.h"

namespace gpumem::live {
namespace {

// One of the values on a line of /proc/PID/status; empty if there is no such process.
std::string status_field(int pid, const std::string& name, size_t column = 1) {
  for (const std::string& line : split(proc_file(pid, "status"), '\n')) {
    const std::vector<std::string> words = split(line, '\t');
    if (words[0] == name + ":" && column < words.size()) return words[column];
  }
  return "";
}

bool descends_from(int pid, int ancestor) {
  while (pid > 1 && pid != ancestor) pid = std::stoi("0" + status_field(pid, "PPid"));
  return pid == ancestor;
}

Error explain_absence(int pid) {
  std::vector<std::string> children;
  format::for_each_shared_name([&](format::SharedName name, const char*) {
    if (name.pid != pid && descends_from(name.pid, pid))
      children.push_back(std::to_string(name.pid));
  });
  if (!children.empty()) {
    return Error("process {} does not use CUDA itself; try its children: {}", pid,
                 listed(children));
  }
  if (proc_file(pid, "maps").find("/libgpumem.so") != std::string::npos) {
    return Error("process {} runs under gpumem, but has not used CUDA yet", pid);
  }
  return Error("process {} is not being profiled; start it with `gpumem run`", pid);
}

template <size_t size>
std::string text_of(const char (&chars)[size]) {
  return {chars, strnlen(chars, size)};
}

}  // namespace

void LiveProcess::Unmap::operator()(format::SharedCounters* shared) const {
  munmap(shared, sizeof *shared);
}

// Null unless the file is that user's own, private, whole and in use.
LiveProcess::Mapping LiveProcess::map(format::SharedName name, const char* path) {
  const File file(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  struct stat status{};
  if (!file || fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != name.user || (status.st_mode & 077) != 0 ||
      !has_live_writer(file.descriptor())) {
    return nullptr;
  }
  format::Signature signature{};
  if (::read(file.descriptor(), &signature, sizeof signature) != sizeof signature ||
      !format::kSharedSignature.same_kind(signature)) {
    return nullptr;
  }
  if (signature.version > format::kSharedSignature.version) {
    throw NewerFormat(path, signature.version, format::kSharedSignature.version);
  }
  const size_t size =
      signature.version == 1 ? format::kFirstSharedSize : sizeof(format::SharedCounters);
  if (std::cmp_less(status.st_size, size)) return nullptr;
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  void* memory =
      mmap(nullptr, sizeof(format::SharedCounters), kAccess, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  Mapping shared(static_cast<format::SharedCounters*>(memory));
  if (mmap(memory, size, kAccess, MAP_SHARED | MAP_FIXED, file.descriptor(), 0) == MAP_FAILED) {
    return nullptr;
  }
  const bool same = shared->ready.load(std::memory_order_acquire) != 0 &&
                    std::cmp_equal(shared->pid, name.pid) &&
                    shared->pid_namespace == format::own_pid_namespace();
  return same ? std::move(shared) : nullptr;
}

LiveProcess LiveProcess::open(int pid) {
  const std::string user = status_field(pid, "Uid", 2);
  if (user.empty() || status_field(pid, "State").starts_with('Z')) {
    throw Error("there is no process {}; if it has ended, use `gpumem report` on its capture", pid);
  }
  if (geteuid() != 0 && user != std::to_string(geteuid())) {
    throw Error("process {} belongs to another user, and its counters are private", pid);
  }
  Mapping shared;
  format::for_each_shared_name([&](format::SharedName name, const char* path) {
    if (!shared && name.pid == pid && std::to_string(name.user) == user) shared = map(name, path);
  });
  if (!shared) throw explain_absence(pid);
  return LiveProcess(std::move(shared));
}

std::vector<LiveProcess> LiveProcess::all() {
  std::vector<LiveProcess> processes;
  format::for_each_shared_name([&](format::SharedName name, const char* path) {
    // The name's user must be the process's, or anybody could speak for it.
    if (std::to_string(name.user) != status_field(name.pid, "Uid", 2)) return;
    try {
      if (Mapping shared = map(name, path)) processes.push_back(LiveProcess(std::move(shared)));
    } catch (const NewerFormat&) {
      return;  // open() explains it
    }
  });
  std::ranges::sort(processes, {}, &LiveProcess::pid);
  return processes;
}

std::optional<format::Counters> LiveProcess::try_read(
    format::Account account, std::chrono::steady_clock::time_point deadline) const {
  // A few tries even past the deadline: a busy process is often in an update, but never for long.
  for (int tries = 0; tries < 8 || std::chrono::steady_clock::now() < deadline; ++tries) {
    if (const auto counters = shared_->account(account).read()) return counters;
    std::this_thread::yield();
  }
  return std::nullopt;
}

format::Counters LiveProcess::read(format::Account account) const {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  if (const auto counters = try_read(account, deadline)) return *counters;
  throw Error("process {} is stopped in the middle of an update; let it continue", shared_->pid);
}

std::vector<Device> LiveProcess::devices() const {
  std::vector<Device> devices(
      std::min(shared_->device_count.load(std::memory_order_acquire), format::kMaxDevices));
  for (format::Account ordinal = 0; ordinal < devices.size(); ++ordinal) {
    const format::DeviceIdentity& identity = shared_->devices[ordinal];
    Device& device = devices[ordinal];
    device.ordinal = ordinal;
    device.device = fmt::format("GPU:{}", ordinal);
    if (identity.has_uuid()) device.uuid = uuid_text(identity.uuid);
    if (identity.name[0] != '\0') device.name = text_of(identity.name);
    if (identity.capacity != 0) device.capacity = identity.capacity;
    if (device.capacity && shared_->signature.version > 1) {
      device.memory_growth = shared_->details[ordinal].took_card_up_front == 0;
    }
  }
  return devices;
}

std::string LiveProcess::summary_path() const { return text_of(shared_->summary_path); }

bool LiveProcess::stopped() const {
  return lower_case(status_field(pid(), "State")).starts_with('t');
}

format::SharedCounters& LiveProcess::requests() {
  if (shared_->signature.version > 1) return *shared_;
  throw Error(
      "process {} runs under an older gpumem, which takes no requests; start it again "
      "under this one",
      pid());
}

void LiveProcess::reset_peak(std::optional<format::Account> device) {
  for (format::Account account = 0; account < format::kDriverAccounts; ++account) {
    if (account == device.value_or(account)) requests().ask_reset(account);
  }
}

void LiveProcess::set_placement(bool on) { requests().placement = on ? 1 : 0; }

}  // namespace gpumem::live
