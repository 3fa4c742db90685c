// Memory by layer and by type. docs/layers.md has the rule for each.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>

#include "gpumem/format/layers.h"

namespace gpumem::report {

using format::MemoryType;

// By MemoryType. A layer has all but the last.
inline constexpr std::array<const char*, format::kMemoryTypes> kTypeNames{"parameters",
                                                                          "parameter_gradients",
                                                                          "updater_state",
                                                                          "activations",
                                                                          "activation_gradients",
                                                                          "working",
                                                                          "cached",
                                                                          "other"};
inline constexpr size_t kLayerTypes = format::kMemoryTypes - 1;

template <class T>
struct ByType : std::array<T, format::kMemoryTypes> {
  using std::array<T, format::kMemoryTypes>::operator[];
  T& operator[](MemoryType type) { return (*this)[static_cast<size_t>(type)]; }
  const T& operator[](MemoryType type) const { return (*this)[static_cast<size_t>(type)]; }
};

struct TypeBytes : ByType<uint64_t> {
  uint64_t sum() const { return std::accumulate(begin(), end(), uint64_t{0}); }
  // One layer works at a time.
  void add_layer(const TypeBytes& layer) {
    const uint64_t working = std::max((*this)[MemoryType::working], layer[MemoryType::working]);
    for (size_t type = 0; type < size(); ++type) (*this)[type] += layer[type];
    (*this)[MemoryType::working] = working;
  }
};

struct Layer {
  std::string name;
  std::string type;  // its class, or "scope"
  std::string device;
  std::optional<std::string> host;
  TypeBytes bytes = {};
};

// "parameter gradients"
inline std::string type_words(size_t type) {
  std::string words = kTypeNames[type];
  if (const size_t joint = words.find('_'); joint != std::string::npos) words[joint] = ' ';
  return words;
}

void fields(auto& visit, TypeBytes& value) {
  for (size_t type = 0; type < value.size(); ++type) visit(kTypeNames[type], value[type]);
}

}  // namespace gpumem::report
