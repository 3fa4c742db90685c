// A segment's file (gpumem/format/log.h), as the shim wrote it or packed.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "gpumem/format/log.h"

namespace gpumem::capture {

class EventPacker;

// The bytes after the header, as far as they were committed and could be read.
class SegmentBytes {
 public:
  enum class State : uint8_t { whole, cut, damaged, unreadable };

  // Throws for a newer version. `unreadable` leaves errno set.
  State read(const std::string& path);
  State take(const std::string& path, format::SegmentHeader header, format::Bytes body);

  format::Bytes bytes() const { return bytes_; }
  // Whether those are for PackedEvents, and not as the shim wrote them.
  bool has_forms() const;
  // The whole of its packed file; empty if it is packed already, or would be no smaller.
  std::string packed(EventPacker& packer) const;

 private:
  format::SegmentHeader header_{};
  format::Bytes bytes_;
  Vec<char> file_;
  std::vector<uint8_t> unpacked_;
};

// A running process's segments as they were at one moment. It goes on writing the last and deleting
// the first, and every replay has to see the same events.
class HeldSegments {
 public:
  // False if it cannot be had.
  bool hold(uint64_t number, const std::string& path);
  SegmentBytes::State read(uint64_t number, const std::string& path, SegmentBytes& into) const;

 private:
  struct Held {
    format::SegmentHeader header;
    std::shared_ptr<void> mapping;
    size_t size;
  };
  std::map<uint64_t, Held> held_;
};

}  // namespace gpumem::capture
