// Numbers byte strings from 0, in the order in which they are first seen.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "gpumem/base/flat_map.h"

namespace gpumem::shim {

class Interner {
 public:
  struct Result {
    uint32_t id;
    bool added;
  };

  std::optional<uint32_t> find(std::string_view bytes) {
    const uint32_t* id = look_up(bytes).second;
    return id != nullptr ? std::optional(*id) : std::nullopt;
  }

  // Nothing without memory.
  std::optional<Result> intern(std::string_view bytes) {
    const auto [key, known] = look_up(bytes);
    if (known != nullptr) return Result{*known, false};
    const auto id = static_cast<uint32_t>(ends_.size());
    const size_t start = bytes_.size();
    if (bytes_.append(bytes) && ends_.push(bytes_.size()) && ids_.set(key, id) != nullptr) {
      return Result{id, true};
    }
    bytes_.truncate(start);
    ends_.truncate(id);
    return std::nullopt;
  }

  // Valid until the next call of intern().
  std::string_view operator[](uint32_t id) const {
    const size_t start = id == 0 ? 0 : ends_[id - 1];
    return {bytes_.data() + start, ends_[id] - start};
  }

 private:
  // A different string under the same hash sends us on to the next key.
  std::pair<uint64_t, const uint32_t*> look_up(std::string_view bytes) {
    for (uint64_t key = hash(bytes);; ++key) {
      const uint32_t* id = ids_.find(key);
      if (id == nullptr || (*this)[*id] == bytes) return {key, id};
    }
  }

  static uint64_t hash(std::string_view bytes) {
    uint64_t hash = bytes.size();
    for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
      uint64_t word = 0;
      std::memcpy(&word, bytes.data(), 8);
      hash = std::rotl(hash, 13) + word * 0x9e3779b97f4a7c15;
    }
    for (const char byte : bytes) hash = hash * 131 + static_cast<unsigned char>(byte);
    return hash >> 1;
  }

  Vec<char> bytes_;
  Vec<size_t> ends_;
  FlatMap<uint32_t> ids_;
};

}  // namespace gpumem::shim
