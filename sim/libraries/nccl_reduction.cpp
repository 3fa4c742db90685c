#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "sim/libraries/nccl.h"

namespace sim::libraries {
namespace {

enum Type { i8, u8, i32, u32, i64, u64, f16, f32, f64, bf16, f8_e4m3, f8_e5m2 };
enum Operator { sum, product, largest, smallest, average };

template <class T>
T combine(T a, T b, int op) {
  // Integers wrap round.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (op) {
    case product: return static_cast<T>(static_cast<Wide>(a) * static_cast<Wide>(b));
    case largest: return std::max(a, b);
    case smallest: return std::min(a, b);
    default: return static_cast<T>(static_cast<Wide>(a) + static_cast<Wide>(b));
  }
}

template <class T>
std::string reduce_as(const std::vector<std::string_view>& buffers, int op) {
  std::string result(buffers[0]);
  for (size_t at = 0; at < result.size(); at += sizeof(T)) {
    T total;
    std::memcpy(&total, &result[at], sizeof total);
    for (size_t rank = 1; rank < buffers.size(); ++rank) {
      T value;
      std::memcpy(&value, &buffers[rank][at], sizeof value);
      total = combine(total, value, op);
    }
    if (op == average) total = static_cast<T>(total / static_cast<int>(buffers.size()));
    std::memcpy(&result[at], &total, sizeof total);
  }
  return result;
}

}  // namespace

size_t nccl_element_bytes(int type) {
  constexpr size_t bytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  require(type >= i8 && type <= f8_e5m2);
  return bytes[type];
}

bool nccl_is_integer(int type) { return type <= u64; }

std::optional<std::string> reduce(const std::vector<std::string_view>& buffers, int type, int op) {
  if (op > average) return std::nullopt;
  switch (type) {
    case i8: return reduce_as<int8_t>(buffers, op);
    case u8: return reduce_as<uint8_t>(buffers, op);
    case i32: return reduce_as<int32_t>(buffers, op);
    case u32: return reduce_as<uint32_t>(buffers, op);
    case i64: return reduce_as<int64_t>(buffers, op);
    case u64: return reduce_as<uint64_t>(buffers, op);
    case f32: return reduce_as<float>(buffers, op);
    case f64: return reduce_as<double>(buffers, op);
    default: return std::nullopt;
  }
}

}  // namespace sim::libraries
