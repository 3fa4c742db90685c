#include "sim/driver/storage.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <set>

#include "sim/driver/device.h"
#include "sim/driver/uploads.h"

namespace sim {
namespace {

constexpr size_t largest_range = size_t{1} << 46;
constexpr size_t four_gib = size_t{1} << 32;

// Best-fit over free ranges, which merge with their neighbours.
class Arena {
 public:
  CUdeviceptr take(size_t size, size_t alignment) {
    for (auto fit = by_size_.lower_bound({size, 0}); fit != by_size_.end(); ++fit) {
      const auto [length, start] = *fit;
      const CUdeviceptr address = round_up(start, alignment);
      if (address + size > start + length) continue;
      remove(start, length);
      add(start, address - start);
      add(address + size, start + length - address - size);
      return address;
    }
    return 0;
  }

  void give_back(CUdeviceptr start, size_t length) {
    if (const auto next = by_address_.find(start + length); next != by_address_.end()) {
      length += next->second;
      remove(next->first, next->second);
    }
    if (auto previous = by_address_.lower_bound(start); previous != by_address_.begin()) {
      const auto [before, before_length] = *--previous;
      if (before + before_length == start) {
        remove(before, before_length);
        start = before;
        length += before_length;
      }
    }
    add(start, length);
  }

 private:
  void add(CUdeviceptr start, size_t length) {
    if (length == 0) return;
    by_address_.emplace(start, length);
    by_size_.emplace(length, start);
  }

  void remove(CUdeviceptr start, size_t length) {
    by_address_.erase(start);
    by_size_.erase({length, start});
  }

  std::map<CUdeviceptr, size_t> by_address_;
  std::set<std::pair<size_t, CUdeviceptr>> by_size_;
};

// The start of each range that an arena has grown by, keyed by its end.
struct Mapped : std::map<CUdeviceptr, CUdeviceptr> {};

Arena& arena(Reach reach) { return global<std::array<Arena, 2>>()[static_cast<size_t>(reach)]; }

CUdeviceptr map_low(size_t size) {
  for (CUdeviceptr hint = 256 * MiB; hint + size <= four_gib; hint += 64 * MiB) {
    const CUdeviceptr address = map_aligned(size, granularity, PROT_READ | PROT_WRITE, hint);
    if (address + size <= four_gib) return address;
    munmap(bytes_at(address), size);
  }
  return 0;
}

void grow(Reach reach, size_t size) {
  size = round_up(size, 64 * MiB);
  const CUdeviceptr address = reach == Reach::any
                                  ? map_aligned(size, granularity, PROT_READ | PROT_WRITE, 0)
                                  : map_low(size);
  require(address, CUDA_ERROR_OUT_OF_MEMORY);
  // Else a core dump would be as large as the card, and one byte written would cost a huge page.
  madvise(bytes_at(address), size, MADV_DONTDUMP);
  madvise(bytes_at(address), size, MADV_NOHUGEPAGE);
  global<Mapped>()[address + size] = address;
  arena(reach).give_back(address, size);
}

}  // namespace

size_t page_size() { return getpagesize(); }

void zero(CUdeviceptr address, size_t size, Pages pages) {
  const CUdeviceptr first = round_up(address, page_size());
  const CUdeviceptr last = (address + size) / page_size() * page_size();
  const int advice = pages == Pages::shared ? MADV_REMOVE : MADV_DONTNEED;
  if (pages != Pages::programs && first < last &&
      madvise(bytes_at(first), last - first, advice) == 0) {
    std::memset(bytes_at(address), 0, first - address);
    std::memset(bytes_at(last), 0, address + size - last);
  } else {
    std::memset(bytes_at(address), 0, size);
  }
}

CUdeviceptr map_aligned(size_t size, size_t alignment, int protection, CUdeviceptr hint) {
  if (size > largest_range || alignment > largest_range) return 0;
  constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  if (hint) {
    void* exact = mmap(bytes_at(hint), size, protection, flags, -1, 0);
    if (exact != MAP_FAILED && address_of(exact) % alignment == 0) return address_of(exact);
    if (exact != MAP_FAILED) munmap(exact, size);
  }
  void* padded = mmap(nullptr, size + alignment, protection, flags, -1, 0);
  if (padded == MAP_FAILED) return 0;
  const CUdeviceptr address = round_up(address_of(padded), alignment);
  const size_t before = address - address_of(padded);
  if (before) munmap(padded, before);
  munmap(bytes_at(address + size), alignment - before);
  return address;
}

bool is_storage(CUdeviceptr address) {
  const auto range = global<Mapped>().upper_bound(address);
  return range != global<Mapped>().end() && range->second <= address;
}

Storage::Storage(size_t size, Reach reach) : size_(footprint(size)), reach_(reach) {
  require(size <= largest_range, CUDA_ERROR_OUT_OF_MEMORY);
  const size_t alignment = size > MiB                 ? granularity
                           : size_ % page_size() == 0 ? page_size()
                                                      : allocation_alignment;
  address_ = arena(reach).take(size_, alignment);
  if (address_) return;
  grow(reach, size_);
  address_ = arena(reach).take(size_, alignment);
}

Storage& Storage::operator=(Storage&& other) noexcept {
  std::swap(written, other.written);
  std::swap(address_, other.address_);
  std::swap(size_, other.size_);
  std::swap(reach_, other.reach_);
  return *this;
}

Storage::~Storage() {
  if (!address_) return;
  if (written) {
    zero(address_, size_, Pages::private_to_us);
    forget_uploads({address_, size_});
  }
  arena(reach_).give_back(address_, size_);
}

}  // namespace sim
