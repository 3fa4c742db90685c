// Turns a line of the hook table into an exported function. Its handler gets the real function
// and the program's arguments: it calls the driver, tells the ledger, and returns the result.
#pragma once

#include <tuple>

#include "shim/loader/driver.h"
#include "shim/loader/patchable.h"
#include "shim/process/process.h"

namespace gpumem::shim {

// The family of the hook that this thread is inside.
inline constexpr uint16_t kNoFamily = UINT16_MAX;
static_assert(kHookCount < kNoFamily);
inline constinit thread_local uint16_t active_family = kNoFamily;

// For a call that arrives while its thread is inside a hook of the same family: whether a tool
// below us, or the driver, came back to us in serving that one. Otherwise it is a new call, from a
// signal handler or a callback.
bool is_same_call(size_t hook, const void* return_address);

template <Hook hook, class... Arguments>
struct Real {
  CUresult (*function)(Arguments...);

  CUresult operator()(Arguments... arguments) const { return function(arguments...); }

  // What a stream argument of this function means, spelled so that any function agrees.
  static CUstream stream(CUstream given) {
    constexpr std::string_view name = kHookNames[static_cast<size_t>(hook)];
    constexpr bool per_thread = name.ends_with("_ptsz") || name.ends_with("_ptds");
    return given == nullptr && per_thread ? CU_STREAM_PER_THREAD : given;
  }
};

template <Hook hook, class Handler, class... Arguments>
[[gnu::always_inline]] inline CUresult enter(Handler handler, Arguments... arguments) {
  constexpr auto index = static_cast<size_t>(hook);
  constexpr uint16_t family = first_of_family(kHookNames[index]);
  if (!attach_driver() && !load_driver()) return CUDA_ERROR_SHARED_OBJECT_INIT_FAILED;

  const uint16_t outer = active_family;
  const bool again = outer == family && is_same_call(index, __builtin_return_address(0));
  void* address = (again ? driver.own : driver.next)[index].load(std::memory_order_relaxed);
  const Real<hook, Arguments...> real{reinterpret_cast<CUresult (*)(Arguments...)>(address)};
  if (address == nullptr) return CUDA_ERROR_NOT_FOUND;
  if (again) return real(arguments...);

  active_family = family;
  const CUresult result = handler(real, arguments...);
  active_family = outer;
  return result;
}

template <class... Parameters>
std::tuple<Parameters...> parameters_of(CUresult (*)(Parameters...));

}  // namespace gpumem::shim

// clang-format off
#define GPUMEM_EACH_0(F, name)
#define GPUMEM_EACH_1(F, name) F(name, 0)
#define GPUMEM_EACH_2(F, name) GPUMEM_EACH_1(F, name), F(name, 1)
#define GPUMEM_EACH_3(F, name) GPUMEM_EACH_2(F, name), F(name, 2)
#define GPUMEM_EACH_4(F, name) GPUMEM_EACH_3(F, name), F(name, 3)
#define GPUMEM_EACH_5(F, name) GPUMEM_EACH_4(F, name), F(name, 4)
#define GPUMEM_EACH_6(F, name) GPUMEM_EACH_5(F, name), F(name, 5)
#define GPUMEM_EACH_7(F, name) GPUMEM_EACH_6(F, name), F(name, 6)
#define GPUMEM_EACH_8(F, name) GPUMEM_EACH_7(F, name), F(name, 7)
#define GPUMEM_EACH_9(F, name) GPUMEM_EACH_8(F, name), F(name, 8)
#define GPUMEM_EACH_10(F, name) GPUMEM_EACH_9(F, name), F(name, 9)
#define GPUMEM_EACH_11(F, name) GPUMEM_EACH_10(F, name), F(name, 10)
#define GPUMEM_EACH_12(F, name) GPUMEM_EACH_11(F, name), F(name, 11)
#define GPUMEM_EACH_13(F, name) GPUMEM_EACH_12(F, name), F(name, 12)
#define GPUMEM_EACH_14(F, name) GPUMEM_EACH_13(F, name), F(name, 13)
#define GPUMEM_EACH_15(F, name) GPUMEM_EACH_14(F, name), F(name, 14)
#define GPUMEM_EACH_16(F, name) GPUMEM_EACH_15(F, name), F(name, 15)
// clang-format on

#define GPUMEM_PARAMETER(name, index) \
  std::tuple_element_t<index, decltype(gpumem::shim::parameters_of(&::name))> argument##index
#define GPUMEM_ARGUMENT(name, index) argument##index
#define GPUMEM_AFTER_COMMA(...) __VA_OPT__(, ) __VA_ARGS__

// The parameters' types come from NVIDIA's declaration, so a wrong count does not compile.
#define GPUMEM_DEFINE_HOOK(name, arity, handler)                                 \
  GPUMEM_PATCHABLE(name, GPUMEM_EACH_##arity(GPUMEM_PARAMETER, name)) {          \
    return gpumem::shim::enter<gpumem::shim::Hook::name>([](auto... arguments) { \
      return gpumem::shim::handler(arguments...);                                \
    } GPUMEM_AFTER_COMMA(GPUMEM_EACH_##arity(GPUMEM_ARGUMENT, name)));           \
  }
