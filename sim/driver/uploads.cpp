#include "sim/driver/uploads.h"

#include <algorithm>
#include <map>

namespace sim {
namespace {

constexpr size_t largest_number = 8;
constexpr size_t always_kept = MiB;
constexpr size_t most_held = 512 * MiB;

struct Upload {
  CUdeviceptr end;
  uint64_t age;
};

struct Uploads : std::map<CUdeviceptr, Upload> {
  iterator first_after(CUdeviceptr address) {
    const auto next = upper_bound(address);
    return next != begin() && std::prev(next)->second.end > address ? std::prev(next) : next;
  }

  void add(CUdeviceptr start, Upload upload) {
    emplace(start, upload);
    held += upload.end - start;
  }

  size_t held = 0;
  uint64_t age = 0;
  bool distrusted = false;
};

}  // namespace

void distrust_uploads() { global<Uploads>().distrusted = true; }

bool uploads_are_distrusted() { return global<Uploads>().distrusted; }

void add_upload(Range range) {
  forget_uploads(range);
  global<Uploads>().add(range.start, {range.end(), global<Uploads>().age});
}

void forget_uploads(Range range) {
  auto& uploads = global<Uploads>();
  auto entry = uploads.first_after(range.start);
  while (entry != uploads.end() && entry->first < range.end()) {
    const auto [start, upload] = *entry;
    entry = uploads.erase(entry);
    uploads.held -= upload.end - start;
    if (start < range.start) uploads.add(start, {range.start, upload.age});
    if (upload.end > range.end()) uploads.add(range.end(), upload);
  }
}

void age_uploads() { ++global<Uploads>().age; }

std::vector<Range> trusted_parts(Range read) {
  auto& uploads = global<Uploads>();
  std::vector<Range> fresh;
  size_t in_whole_uploads = 0;
  for (auto entry = uploads.first_after(read.start);
       entry != uploads.end() && entry->first < read.end(); ++entry) {
    const auto& [start, upload] = *entry;
    const CUdeviceptr first = std::max(start, read.start);
    const size_t size = std::min(upload.end, read.end()) - first;
    if (size == upload.end - start) in_whole_uploads += size;
    if (upload.age == uploads.age) fresh.push_back({first, size});
  }
  if (read.size > largest_number && in_whole_uploads == read.size) return {read};
  return fresh;
}

bool has_room_for_upload(size_t size) {
  return size <= always_kept || plus(global<Uploads>().held, size) <= most_held;
}

}  // namespace sim
