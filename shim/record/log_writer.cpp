#include "shim/record/log_writer.h"

#include <sys/mman.h>

#include "gpumem/format/folder.h"

namespace gpumem::shim {
namespace {

// Segments start small, so that a short run stays small, and grow with the log.
constexpr uint64_t kLargestUsualSegment = uint64_t{4} << 20;

}  // namespace

bool LogWriter::start_segment(const format::Totals& totals, uint64_t budget,
                              format::SummaryHeader& summary) {
  close_segment();
  format::Encoder opening;
  opening.block(totals.encode(format::Totals::Depth::levels));
  keeper_.note_closed(last_, totals);
  // Several have to fit in what is spared, and each has to be worth the digest that follows it.
  const uint64_t usual = std::max(
      std::min({closed_bytes_, budget / (keeper_.is_keeping() ? 16 : 8), kLargestUsualSegment}),
      std::min(2 * keeper_.file_size(), budget / 16));
  const uint64_t size = round_to_mapping_unit(std::max(usual, 4 * opening.bytes().size() + 1024));
  if (!opening.ok() || size > format::kMaxSegmentSize) {
    errno = ENOMEM;
    return false;
  }
  const uint64_t room_to_keep = (budget - std::min(budget, size)) / 3 * 2;
  while (first_ <= last_ && closed_bytes_ + keeper_.room_needed(budget) + size > budget)
    drop_oldest(summary, room_to_keep);

  segment_ =
      map_new_file(format::segment_path(stem_.c_str(), last_ + 1).c_str(), size, 0666, identity_);
  if (segment_ == nullptr) return false;
  size_ = size;
  reinterpret_cast<format::SegmentHeader*>(segment_)->signature = format::kSegmentSignature;
  std::ranges::copy(opening.bytes(), segment_ + sizeof(format::SegmentHeader));
  used_ = sizeof(format::SegmentHeader) + opening.bytes().size();
  checksum_ = format::Checksum().add(opening.bytes());
  cursor_ = {totals.time(), 0};
  commit();
  summary.last_segment.store(++last_);
  return true;
}

void LogWriter::close_segment() {
  if (segment_ == nullptr) return;
  // While it is mapped, no other file can have its inode.
  const Text path = format::segment_path(stem_.c_str(), last_);
  closed_bytes_ += shorten(path.c_str(), identity_, used_) ? used_ : size_;
  munmap(segment_, size_);
  segment_ = nullptr;
  used_ = size_ = 0;
}

void LogWriter::drop_oldest(format::SummaryHeader& summary, uint64_t room_to_keep) {
  struct stat status{};
  if (lstat(format::segment_path(stem_.c_str(), first_).c_str(), &status) != 0) status.st_size = 0;
  closed_bytes_ -= std::min<uint64_t>(closed_bytes_, status.st_size);
  // In this order, so that a reader never expects a file that is gone.
  keeper_.take(first_, status.st_size, room_to_keep);
  summary.first_segment.store(++first_);
  keeper_.sweep();
  if (first_ > last_) closed_bytes_ = 0;
}

}  // namespace gpumem::shim
