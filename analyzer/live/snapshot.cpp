#include "analyzer/live/snapshot.h"

#include <sys/mman.h>

#include <csignal>
#include <map>

#include "analyzer/base/strings.h"
#include "analyzer/capture/summary.h"
#include "analyzer/live/live_process.h"

namespace gpumem::live {
namespace {

// Long enough for a process that lost the CPU in the middle of an update to get it back.
constexpr std::chrono::milliseconds kPatience{100};

// Reading a mapped file that was cut short raises SIGBUS. Root reads everybody's counters, so
// without this any user could end root's `metrics`. While it lives, such a page reads as zeros.
class TruncationGuard {
 public:
  TruncationGuard() {
    struct sigaction action{};
    action.sa_sigaction = replace_page;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &previous_);
  }
  TruncationGuard(const TruncationGuard&) = delete;
  TruncationGuard& operator=(const TruncationGuard&) = delete;
  ~TruncationGuard() { sigaction(SIGBUS, &previous_, nullptr); }

  // Whether that happened since the last call.
  static bool take_fault() { return faulted_.exchange(false); }

 private:
  static void replace_page(int signal, siginfo_t* fault, void* /*context*/) {
    const uintptr_t page = reinterpret_cast<uintptr_t>(fault->si_addr) & -uintptr_t(getpagesize());
    if (fault->si_code != BUS_ADRERR ||
        mmap(reinterpret_cast<void*>(page), 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
             -1, 0) == MAP_FAILED) {
      _exit(128 + signal);
    }
    faulted_ = true;
  }

  static inline std::atomic<bool> faulted_;
  struct sigaction previous_{};
};

ProcessReading read_process(const LiveProcess& live) {
  ProcessReading process;
  process.pid = live.pid();
  process.unreliable = live.unreliable();
  process.stopped = live.stopped();
  // /proc/PID/cmdline and environ would wait for the process's memory map, which one that is stuck
  // in the GPU's driver can hold for good.
  if (auto record = capture::read_process_record(live.summary_path());
      record && std::cmp_equal(record->pid, process.pid)) {
    process.command = std::move(record->command);
    process.rank = record->rank;
  }
  if (process.command.empty())
    process.command.emplace_back(trimmed(proc_file(process.pid, "comm")));

  const auto deadline = std::chrono::steady_clock::now() + (process.stopped ? 0 : 1) * kPatience;
  for (const Device& device : live.devices()) {
    Reading in_use = live.try_read(format::in_use_of(device.ordinal), deadline);
    if (in_use && in_use->allocations == 0) in_use.reset();
    process.devices.push_back({device, live.try_read(device.ordinal, deadline), in_use});
  }
  for (format::Account index = 0; index < process.others.size(); ++index) {
    process.others[index] = live.try_read(format::kManaged + index, deadline);
  }
  return process;
}

std::vector<Card> add_up(const std::vector<ProcessReading>& processes) {
  std::map<std::string, Card> by_uuid;
  for (const ProcessReading& process : processes) {
    for (const DeviceReading& device : process.devices) {
      if (!device.uuid) continue;
      Card& card = by_uuid[*device.uuid];
      card.uuid = *device.uuid;
      if (!card.name) card.name = device.name;
      // The largest, since a process under --limit sees a smaller card.
      card.capacity = std::max(card.capacity, device.capacity);
      card.current = card.current && device.driver
                         ? std::optional(*card.current + device.driver->current)
                         : std::nullopt;
      card.processes += was_used(device.driver) ? 1 : 0;
      card.unreliable |= process.unreliable;
    }
  }
  std::vector<Card> cards;
  cards.reserve(by_uuid.size());
  for (auto& [uuid, card] : by_uuid) cards.push_back(std::move(card));
  return cards;
}

}  // namespace

Snapshot take_snapshot() {
  const TruncationGuard guard;
  Snapshot snapshot;
  for (const LiveProcess& live : LiveProcess::all()) {
    // A process that is linked twice under its own name is still one process.
    if (!snapshot.processes.empty() && snapshot.processes.back().pid == live.pid()) continue;
    TruncationGuard::take_fault();
    ProcessReading process = read_process(live);
    if (!TruncationGuard::take_fault() && process.pid != 0) {
      snapshot.processes.push_back(std::move(process));
    }
  }
  snapshot.cards = add_up(snapshot.processes);
  return snapshot;
}

}  // namespace gpumem::live
