// A process's live counters, in the POSIX shared memory object /gpumem-UID-PID-RANDOM, mode 0600.
// The owner holds the file's lock (has_live_writer) before it has a size. Others write only the
// two requests: SharedAccount::ask_reset and SharedCounters::placement.
#pragma once

#include <sys/stat.h>
#include <sys/utsname.h>

#include <atomic>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <optional>

#include "gpumem/base/files.h"
#include "gpumem/format/accounts.h"
#include "gpumem/format/bytes.h"
#include "gpumem/format/run_identity.h"

namespace gpumem::format {

inline constexpr Signature kSharedSignature = signature("gpumemSH", 2);
inline constexpr const char* kSharedFolder = "/dev/shm";

// One cache line under a sequence lock: the sequence is odd while the owner writes.
class alignas(64) SharedAccount {
 public:
  // For the owner. The published peak is the highest level since the last reset.
  void publish(const Counters& counters, uint64_t least_peak = 0) {
    constexpr auto relaxed = std::memory_order_relaxed;
    const uint64_t sequence = sequence_.load(relaxed);
    const uint64_t resets = resets_asked_.load(relaxed);
    const uint64_t peak = (resets == resets_done_.load(relaxed) ? peak_ : current_).load(relaxed);
    sequence_.store(sequence + 1, relaxed);
    // Each release pairs with an acquire in read(): who sees a new value sees the odd sequence.
    peak_.store(std::max({peak, counters.current, least_peak}), std::memory_order_release);
    current_.store(counters.current, std::memory_order_release);
    allocations_.store(counters.allocations, std::memory_order_release);
    frees_.store(counters.frees, std::memory_order_release);
    failures_.store(counters.failures, std::memory_order_release);
    resets_done_.store(resets, std::memory_order_release);
    sequence_.store(sequence + 2, std::memory_order_release);
  }

  // The owner applies it before its next update, and readers show its effect until then.
  void ask_reset() { ++resets_asked_; }

  // Nothing if the owner was writing; try again.
  std::optional<Counters> read() const {
    constexpr auto acquire = std::memory_order_acquire;
    const uint64_t sequence = sequence_.load(acquire);
    Counters counters{current_.load(acquire), peak_.load(acquire), allocations_.load(acquire),
                      frees_.load(acquire), failures_.load(acquire)};
    if (resets_done_.load(acquire) != resets_asked_.load(acquire)) counters.peak = counters.current;
    if (sequence % 2 != 0 || sequence != sequence_.load(acquire)) return std::nullopt;
    return counters;
  }

 private:
  std::atomic<uint64_t> sequence_, current_, peak_, allocations_, frees_, failures_;
  std::atomic<uint64_t> resets_asked_, resets_done_;
};
static_assert(sizeof(SharedAccount) == 64 && std::atomic<uint64_t>::is_always_lock_free);

struct DeviceIdentity {
  char name[104];
  uint8_t uuid[16];   // all zeros if unknown
  uint64_t capacity;  // 0 if unknown

  bool has_uuid() const {
    return std::ranges::any_of(uuid, [](uint8_t byte) { return byte != 0; });
  }
};
static_assert(sizeof(DeviceIdentity) == 128);

inline constexpr uint64_t kUnknownBytes = UINT64_MAX;

struct SharedDevice {
  // The part of the device's `current` that lies in the driver's stream-ordered and graph pools,
  // and all that those pools hold, or kUnknownBytes. The second is kept up only under
  // kSampledVariable.
  std::atomic<uint64_t> pooled;
  std::atomic<uint64_t> pool_reserved;
  std::atomic<uint64_t> took_card_up_front;
};
static_assert(sizeof(SharedDevice) == 24);

struct SharedCounters {
  Signature signature;
  uint64_t pid;
  uint64_t pid_namespace;
  // Release stores, after the fields above and after `devices`; readers acquire them first.
  std::atomic<uint32_t> ready;
  std::atomic<uint32_t> device_count;
  std::atomic<uint32_t> unreliable;
  char summary_path[4096];
  SharedAccount accounts[kDriverAccounts];
  DeviceIdentity devices[kMaxDevices];

  // Version 1 ends here, and takes no requests.
  std::atomic<uint32_t> placement;  // whether the placement log is on
  // For kStepsVariable: how many steps it has begun, and whether it has done them all and waits.
  alignas(64) std::atomic<uint64_t> steps_begun;
  std::atomic<uint32_t> steps_done;
  SharedAccount in_use[kMaxDevices];
  SharedDevice details[kMaxDevices];

  SharedAccount& account(Account number) {
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it has in_use_of() wrap around.
    return is_in_use(number) ? in_use[device_of(number)] : accounts[number];
  }
  // A reset of the peak covers both layers.
  void ask_reset(Account device) {
    accounts[device].ask_reset();
    if (is_device(device)) in_use[device].ask_reset();
  }
};
inline constexpr size_t kFirstSharedSize = 16640;
static_assert(offsetof(SharedCounters, placement) == kFirstSharedSize);
static_assert(sizeof(SharedCounters) == 22400);

// Containers may share /dev/shm and still number their processes apart.
inline uint64_t own_pid_namespace() {
  struct stat status{};
  return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

// Differs wherever a PID means another process: on another host, or in a container.
inline Text process_space() {
  utsname system{};
  uname(&system);
  return Text::format("%s/%" PRIu64, system.nodename, own_pid_namespace());
}

struct SharedName {
  unsigned user = 0;
  int pid = 0;
};

inline Text shared_path(SharedName name, const char* nonce) {
  return Text::format("%s/gpumem-%u-%d-%s", kSharedFolder, name.user, name.pid, nonce);
}

// Calls visit(SharedName, path) for every name of our form. Anybody can make such a name.
template <class Visit>
void for_each_shared_name(Visit visit) {
  for_each_name(kSharedFolder, [&](const char* name) {
    SharedName parsed;
    int length = 0;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the widths bound them.
    if (sscanf(name, "gpumem-%10u-%9d-%*16[0-9a-f]%n", &parsed.user, &parsed.pid, &length) == 2 &&
        length > 0 && name[length] == '\0') {
      visit(parsed, Text::format("%s/%s", kSharedFolder, name).c_str());
    }
  });
}

// Tries it, since a folder that is there may still be full. A failure sets errno.
inline bool has_room_for_counters() {
  const Text path = shared_path({geteuid(), getpid()}, random_nonce().c_str());
  Vec<char> zeros;
  if (!zeros.resize(sizeof(SharedCounters)) || !create_file(path.c_str(), view(zeros), 0600))
    return false;
  unlink(path.c_str());
  return true;
}

// Removes this user's counters whose owner is gone.
inline void sweep_shared_counters() {
  for_each_shared_name([](SharedName name, const char* path) {
    if (name.user != geteuid()) return;
    const File file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    struct stat status{};
    if (!file || fstat(file.descriptor(), &status) != 0 || status.st_uid != name.user) return;
    const bool being_created = status.st_size == 0 && time(nullptr) - status.st_mtime < 10;
    if (!being_created && !has_live_writer(file.descriptor())) unlink(path);
  });
}

}  // namespace gpumem::format
