#include "analyzer/capture/segment_file.h"

#include <sys/mman.h>

#include "analyzer/base/error.h"
#include "analyzer/capture/event_packer.h"
#include "analyzer/capture/zstd_frame.h"
#include "gpumem/base/files.h"

namespace gpumem::capture {

using format::Bytes;
using format::SegmentHeader;

namespace {

constexpr format::Signature kOneFrameSignature = format::signature("gpumemLZ", 1);

// As format::checksum(), in rows that the compiler adds up with vector instructions.
uint32_t long_checksum(Bytes bytes) {
  constexpr size_t kColumns = 16;
  constexpr size_t kRows = 22;  // so that a column's sum of sums fits in 16 bits
  constexpr size_t kBlock = kColumns * kRows;
  format::Checksum checksum;
  for (; bytes.size() >= kBlock; bytes = bytes.subspan(kBlock)) {
    uint16_t sums[kColumns] = {};
    uint16_t sums_of_sums[kColumns] = {};
    for (size_t row = 0; row < kRows; ++row) {
      for (size_t column = 0; column < kColumns; ++column) {
        sums[column] += bytes[row * kColumns + column];
        sums_of_sums[column] += sums[column];
      }
    }
    uint32_t sum = 0;
    uint32_t sum_of_sums = 0;
    for (uint32_t column = 0; column < kColumns; ++column) {
      sum += sums[column];
      sum_of_sums += uint32_t{kColumns} * sums_of_sums[column] - column * sums[column];
    }
    checksum.sum_of_sums += kBlock * checksum.sum + sum_of_sums;
    checksum.sum += sum;
  }
  return checksum.add(bytes).value();
}

std::string file_of(const SegmentHeader& header, Bytes body) {
  std::string file(reinterpret_cast<const char*>(&header), sizeof header);
  return file.append(format::as_text(body));
}

}  // namespace

SegmentBytes::State SegmentBytes::read(const std::string& path) {
  if (!read_file(path.c_str(), file_, format::kMaxSegmentSize)) return State::unreadable;
  SegmentHeader header{};
  if (file_.size() < sizeof header) return State::damaged;
  std::memcpy(&header, file_.data(), sizeof header);
  return take(path, header, format::as_bytes(file_).subspan(sizeof header));
}

SegmentBytes::State SegmentBytes::take(const std::string& path, SegmentHeader header, Bytes body) {
  header_ = header;
  const bool is_packed = format::kPackedSignature.same_kind(header.signature);
  const format::Signature& newest =
      is_packed ? format::kPackedSignature : format::kSegmentSignature;
  const size_t committed = header.committed & UINT32_MAX;
  if (!newest.same_kind(header.signature)) return State::damaged;
  if (header.signature.version > newest.version)
    throw NewerFormat(path, header.signature.version, newest.version);
  if (is_packed && !has_forms()) {
    read_frames_start(body, committed <= format::kLargestPacked ? committed : 0, unpacked_);
    body = unpacked_;
  }
  bytes_ = body.first(std::min(committed, body.size()));
  if (bytes_.size() < committed) return State::cut;
  return long_checksum(bytes_) == header.committed >> 32 ? State::whole : State::damaged;
}

bool SegmentBytes::has_forms() const {
  return format::kPackedSignature.same_kind(header_.signature) && header_.signature.version > 1;
}

std::string SegmentBytes::packed(EventPacker& packer) const {
  if (format::kPackedSignature.same_kind(header_.signature) ||
      bytes_.size() > format::kLargestPacked)
    return "";
  const std::optional<format::Encoder> events = packer.pack(bytes_);
  if (events && events->bytes().size() < bytes_.size()) {
    const Bytes body = events->bytes();
    return file_of({format::kPackedSignature, uint64_t{long_checksum(body)} << 32 | body.size()},
                   body);
  }
  const std::vector<uint8_t> frame = frame_of(bytes_);
  return frame.size() < bytes_.size() ? file_of({kOneFrameSignature, header_.committed}, frame)
                                      : "";
}

bool HeldSegments::hold(uint64_t number, const std::string& path) {
  const File file(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY);
  struct stat status{};
  SegmentHeader header{};
  if (!file || fstat(file.descriptor(), &status) != 0 ||
      std::cmp_less(status.st_size, sizeof header))
    return false;
  const auto size = static_cast<size_t>(status.st_size);
  void* memory = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (memory == MAP_FAILED) return false;
  const auto* shared = static_cast<const SegmentHeader*>(memory);
  // Pairs with the writer's release. It never cuts the file under what it has committed.
  header = {shared->signature, __atomic_load_n(&shared->committed, __ATOMIC_ACQUIRE)};
  held_[number] = {header, {memory, [size](void* start) { munmap(start, size); }}, size};
  return true;
}

SegmentBytes::State HeldSegments::read(uint64_t number, const std::string& path,
                                       SegmentBytes& into) const {
  const auto found = held_.find(number);
  if (found == held_.end()) return into.read(path);
  // So that only the segment that is being read takes memory.
  if (const auto before = held_.find(number - 1); before != held_.end())
    madvise(before->second.mapping.get(), before->second.size, MADV_DONTNEED);
  const Held& held = found->second;
  return into.take(path, held.header,
                   Bytes(static_cast<const uint8_t*>(held.mapping.get()), held.size)
                       .subspan(sizeof held.header));
}

}  // namespace gpumem::capture
