// The frameworks that have a pool or a cache of their own. Each has its library names in
// shim/frameworks and its description in analyzer/frameworks; the build fails if one is missing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

// X(name, number, whether its pool grows by request). Captures store the name and the number.
#define GPUMEM_FRAMEWORKS(X) \
  X(pytorch, 1, true)        \
  X(tensorflow, 3, false)    \
  X(jax, 4, false)           \
  X(cupy, 5, true)           \
  X(rmm, 6, false)           \
  X(onnx_runtime, 7, false)  \
  X(paddle, 8, false)        \
  X(bitsandbytes, 9, false)  \
  X(ggml, 10, true)          \
  X(kokkos, 11, true)

namespace gpumem::format {

#define GPUMEM_ENUMERATOR(name, number, grows) name = (number),

// The framework that asked the driver for a site's blocks. The shim finds it whatever stacks it
// records. `pytorch` is PyTorch's allocator of device memory, and not its operators.
enum class Maker : uint8_t {
  none = 0,
  pytorch_operators = 2,
  GPUMEM_FRAMEWORKS(GPUMEM_ENUMERATOR)
};

// Whose pool reports its blocks or its totals. The program's own is `custom`.
enum class Pool : uint8_t { custom = 0, GPUMEM_FRAMEWORKS(GPUMEM_ENUMERATOR) };

#undef GPUMEM_ENUMERATOR

// A site's key in the shim has four bits for the number.
#define GPUMEM_CHECK(name, number, grows) static_assert((number) < 16);
GPUMEM_FRAMEWORKS(GPUMEM_CHECK)
#undef GPUMEM_CHECK

constexpr std::string_view name_of(Pool pool) {
#define GPUMEM_NAME(name, number, grows) \
  if (pool == Pool::name) return #name;
  GPUMEM_FRAMEWORKS(GPUMEM_NAME)
#undef GPUMEM_NAME
  return "custom";
}

// The file of a frame that names one of JAX's compiled functions.
inline constexpr std::string_view kCompiledByXla = "<XLA>";

// Whether its segments are as large as what the program asked for, so that none is taken up front.
constexpr bool grows_by_request(Maker maker) {
#define GPUMEM_GROWS(name, number, grows) \
  if (maker == Maker::name) return grows;
  GPUMEM_FRAMEWORKS(GPUMEM_GROWS)
#undef GPUMEM_GROWS
  return false;
}

// These keep nothing for later: they take a segment for blocks that the program asks for, and give
// it back with them. So a segment that is never given back is a leak.
inline constexpr Pool kPoolsWithoutCache[] = {Pool::ggml, Pool::kokkos};

constexpr bool has_no_cache(Pool pool) { return std::ranges::count(kPoolsWithoutCache, pool) > 0; }
constexpr bool has_no_cache(Maker maker) { return has_no_cache(static_cast<Pool>(maker)); }

}  // namespace gpumem::format
