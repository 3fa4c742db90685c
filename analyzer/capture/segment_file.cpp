#include "analyzer/capture/segment_file.h"

#include <sys/mman.h>
#include <zstd.h>

#include "analyzer/base/error.h"
#include "gpumem/base/files.h"

namespace gpumem::capture {

using format::Bytes;
using format::SegmentHeader;

SegmentBytes::State SegmentBytes::read(const std::string& path) {
  if (!read_file(path.c_str(), file_, format::kMaxSegmentSize)) return State::unreadable;
  SegmentHeader header{};
  if (file_.size() < sizeof header) return State::damaged;
  std::memcpy(&header, file_.data(), sizeof header);
  return take(
      path, header,
      Bytes(reinterpret_cast<const uint8_t*>(file_.data()), file_.size()).subspan(sizeof header));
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
  bytes_ = is_packed ? unpack(body, committed) : body.first(std::min(committed, body.size()));
  if (bytes_.size() < committed) return State::cut;
  return format::checksum(bytes_) == header.committed >> 32 ? State::whole : State::damaged;
}

// As much as there is before the frame ends; nothing if it is wrong.
Bytes SegmentBytes::unpack(Bytes frame, size_t size) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  if (size > format::kLargestPacked) return {};
  if (!context || !unpacked_.resize(size)) throw std::bad_alloc();
  ZSTD_inBuffer in{frame.data(), frame.size(), 0};
  ZSTD_outBuffer out{unpacked_.data(), size, 0};
  if (ZSTD_isError(ZSTD_decompressStream(context.get(), &out, &in)) != 0) return {};
  return {unpacked_.data(), out.pos};
}

std::string SegmentBytes::packed() const {
  constexpr int kLevel = 3;
  if (format::kPackedSignature.same_kind(header_.signature) ||
      bytes_.size() > format::kLargestPacked)
    return "";
  const SegmentHeader header{format::kPackedSignature, header_.committed};
  std::string file(sizeof header + ZSTD_compressBound(bytes_.size()), '\0');
  std::memcpy(file.data(), &header, sizeof header);
  const size_t size = ZSTD_compress(file.data() + sizeof header, file.size() - sizeof header,
                                    bytes_.data(), bytes_.size(), kLevel);
  file.resize(ZSTD_isError(size) == 0 && size < bytes_.size() ? sizeof header + size : 0);
  return file;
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
