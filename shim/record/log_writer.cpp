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
  const uint64_t usual = std::min({closed_bytes_, budget / 8, kLargestUsualSegment});
  const uint64_t size = round_to_mapping_unit(std::max(usual, 4 * opening.bytes().size() + 1024));
  if (!opening.ok() || size > format::kMaxSegmentSize) {
    errno = ENOMEM;
    return false;
  }
  while (first_ <= last_ && closed_bytes_ + size > budget) drop_oldest(summary);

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

void LogWriter::drop_oldest(format::SummaryHeader& summary) {
  const Text path = format::segment_path(stem_.c_str(), first_);
  // First, so that a reader never expects a file that is gone.
  summary.first_segment.store(++first_);
  struct stat status{};
  if (lstat(path.c_str(), &status) == 0) {
    closed_bytes_ -= std::min<uint64_t>(closed_bytes_, status.st_size);
  }
  if (first_ > last_) closed_bytes_ = 0;
  unlink(path.c_str());
}

}  // namespace gpumem::shim
