#include "sim/usage/usage.h"

#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string>

namespace sim {
namespace {

struct Segment {
  std::atomic<uint64_t> machine;
  std::atomic<uint64_t> bytes[max_devices];
};

// In a page that a child finds wiped, even after a raw clone. The segment is not passed on at all.
Segment** own_segment = nullptr;

// Each run has a machine to itself.
uint64_t machine_key(const Profile& profile) {
  const char* run = std::getenv("GPUMEM_RUN_ID");
  return std::hash<std::string>()("gpumem.usage/1 " + std::string(profile.key) + " " +
                                  (run ? run : ""));
}

Segment* attach(int id, int flags) {
  void* memory = shmat(id, nullptr, flags);
  return reinterpret_cast<intptr_t>(memory) == -1 ? nullptr : static_cast<Segment*>(memory);
}

}  // namespace

void begin_publishing(const Profile& profile) {
  const uint64_t key = machine_key(profile);
  void* page =
      mmap(nullptr, sizeof(void*), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED || madvise(page, sizeof(void*), MADV_WIPEONFORK) != 0) return;
  const int id = shmget(IPC_PRIVATE, sizeof(Segment), 0600);
  if (id < 0) return;
  Segment* segment = attach(id, 0);
  shmctl(id, IPC_RMID, nullptr);
  if (!segment) return;
  madvise(segment, sizeof *segment, MADV_DONTFORK);
  segment->machine = key;
  own_segment = static_cast<Segment**>(page);
  *own_segment = segment;
}

void publish_usage(int card, uint64_t bytes) {
  if (own_segment && *own_segment) {
    (*own_segment)->bytes[card].store(bytes, std::memory_order_relaxed);
  }
}

std::vector<Usage> usage_of(const Profile& profile, int card) {
  const uint64_t key = machine_key(profile);
  std::vector<Usage> found;
  shm_info totals{};
  const int last = shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds*>(&totals));
  for (int slot = 0; slot <= last; ++slot) {
    shmid_ds status{};
    const int id = shmctl(slot, SHM_STAT, &status);
    if (id < 0 || status.shm_segsz != sizeof(Segment) || status.shm_perm.cuid != geteuid())
      continue;
    // Another reader may keep a segment for an instant longer than its process.
    if (status.shm_cpid <= 0 || kill(status.shm_cpid, 0) != 0) continue;
    const Segment* segment = attach(id, SHM_RDONLY);
    if (!segment) continue;
    const uint64_t bytes = segment->machine == key ? segment->bytes[card].load() : 0;
    shmdt(segment);
    if (bytes > 0) found.push_back({status.shm_cpid, bytes});
  }
  std::ranges::sort(found, {}, &Usage::pid);
  return found;
}

}  // namespace sim
