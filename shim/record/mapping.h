// Files that are written through memory: a store is in the page cache at once, so it survives
// SIGKILL. No descriptor stays open for the program to close, and a forked child gets no mapping.
#pragma once

#include <cstdint>

namespace gpumem::shim {

// A multiple of every page size that Linux uses.
inline constexpr uint64_t kMappingUnit = uint64_t{64} << 10;

constexpr uint64_t round_to_mapping_unit(uint64_t size) {
  return (size + kMappingUnit - 1) / kMappingUnit * kMappingUnit;
}

// Tells the file that we made from one that somebody has put in its place.
struct FileIdentity {
  uint64_t device = 0;
  uint64_t inode = 0;
};

// Creates the file, which must not exist, and holds its lock while it is mapped. Null on failure,
// with errno set and no file left.
uint8_t* map_new_file(const char* path, uint64_t size, unsigned mode, FileIdentity& identity);

// Lengthens the file from `offset` and maps the new part. Null on failure, with errno set.
uint8_t* map_more(const char* path, FileIdentity identity, uint64_t offset, uint64_t size);

bool shorten(const char* path, FileIdentity identity, uint64_t size);

}  // namespace gpumem::shim
