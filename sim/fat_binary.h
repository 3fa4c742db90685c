// What nvcc packs a file's device code in. NVIDIA documents only the wrapper; the two headers are
// the layout of nvcc's output.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

namespace sim {

template <class T>
T read_as(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// Those of the fat binary that `image` is or wraps; none if it is anything else, however short.
inline std::string_view fat_binary_bytes(const void* image) {
  const auto* bytes = static_cast<const char*>(image);
  if (bytes && std::strncmp(bytes, "\xb1\x43\x62\x46", 4) == 0)
    bytes = read_as<const char*>(bytes + 8);
  if (!bytes || std::strncmp(bytes, "\x50\xed\x55\xba", 4) != 0) return {};
  return {bytes, read_as<uint16_t>(bytes + 6) + read_as<uint64_t>(bytes + 8)};
}

// A cubin or PTX, for one architecture.
struct CodeImage {
  enum class Packing : uint8_t { none, lz4, zstd };
  unsigned architecture;
  Packing packing;
  std::string_view bytes;
};

inline std::vector<CodeImage> images_of(std::string_view fat_binary) {
  struct Header {
    uint32_t kind;
    uint32_t header_size;
    uint64_t size;
    uint32_t packed_size;
    uint32_t unused[2];
    uint32_t architecture;
    uint64_t name;
    uint64_t flags;
  };
  using Packing = CodeImage::Packing;
  std::vector<CodeImage> images;
  if (fat_binary.empty()) return images;
  for (std::string_view rest = fat_binary.substr(read_as<uint16_t>(fat_binary.data() + 6));
       rest.size() >= sizeof(Header);) {
    const auto header = read_as<Header>(rest.data());
    if (header.header_size < sizeof header || header.header_size > rest.size()) break;
    const std::string_view bytes = rest.substr(header.header_size, header.size);
    const Packing packing = header.flags & 0x8000   ? Packing::zstd
                            : header.flags & 0x2000 ? Packing::lz4
                                                    : Packing::none;
    images.push_back({header.architecture, packing,
                      packing == Packing::none ? bytes : bytes.substr(0, header.packed_size)});
    rest.remove_prefix(header.header_size + bytes.size());
  }
  return images;
}

}  // namespace sim
