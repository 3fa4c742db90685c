// The types of tensors' elements, by PyTorch's numbers, which its own files store too.
#pragma once

#include <cstdint>
#include <iterator>

namespace gpumem::format {

struct DataType {
  const char* name = nullptr;  // null if it is unknown
  uint8_t size = 0;
};

inline constexpr uint16_t kFloat32 = 6;

constexpr DataType data_type(uint16_t number) {
  // clang-format off
  constexpr DataType kTypes[] = {
      {"uint8", 1}, {"int8", 1}, {"int16", 2}, {"int32", 4}, {"int64", 8}, {"fp16", 2}, {"fp32", 4},
      {"fp64", 8}, {"complex32", 4}, {"complex64", 8}, {"complex128", 16}, {"bool", 1},
      {"qint8", 1}, {"quint8", 1}, {"qint32", 4}, {"bf16", 2}, {}, {}, {}, {}, {}, {}, {},
      {"fp8 e5m2", 1}, {"fp8 e4m3", 1}, {}, {}, {"uint16", 2}, {"uint32", 4}, {"uint64", 8}};
  // clang-format on
  return number < std::size(kTypes) ? kTypes[number] : DataType();
}

}  // namespace gpumem::format
