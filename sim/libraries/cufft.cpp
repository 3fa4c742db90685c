// cuFFT: plans and their work areas.
#include "sim/libraries/cufft.h"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "sim/libraries/guesses.h"

namespace sim::libraries {
namespace {

struct Transform {
  std::vector<long long> sizes;
  long long batch;
  size_t complex_bytes;
  bool has_real_side;
};

template <class Size>
std::vector<long long> sizes_of(int rank, const Size* sizes) {
  if (rank < 1 || rank > 3 || !sizes) fail(Outcome::bad_size);
  return {sizes, sizes + rank};
}

Transform of_type(std::vector<long long> sizes, int type, long long batch) {
  enum { c2c = 0x29, r2c = 0x2a, c2r = 0x2c, z2z = 0x69, d2z = 0x6a, z2d = 0x6c };
  const bool is_double = type == z2z || type == d2z || type == z2d;
  require(is_double || type == c2c || type == r2c || type == c2r);
  return {std::move(sizes), batch, is_double ? 16U : 8U, type != c2c && type != z2z};
}

Transform of_data_types(std::vector<long long> sizes, int from, int to, long long batch) {
  const size_t input = data_type_bytes(from);
  const size_t output = data_type_bytes(to);
  require(input > 0 && output > 0);
  return {std::move(sizes), batch, std::max(input, output), input != output};
}

// cuFFT has a direct kernel for each prime up to 127.
bool needs_bluestein(long long size) {
  for (int factor = 2; factor <= 127; ++factor) {
    while (size % factor == 0) size /= factor;
  }
  return size > 1;
}

// cuFFT's manual gives from 1 to 8 times the complex data. The least is a second buffer to pass the
// data between. Bluestein's algorithm needs two, padded to a power of two of at least 2n - 1.
size_t work_bytes(const Transform& transform) {
  const std::vector<long long>& sizes = transform.sizes;
  if (transform.batch < 1 || std::ranges::min(sizes) < 1) fail(Outcome::bad_size);
  size_t whole = transform.complex_bytes;
  bool overflows = __builtin_mul_overflow(whole, transform.batch, &whole);
  for (const long long size : sizes) overflows |= __builtin_mul_overflow(whole, size, &whole);
  if (overflows || whole > SIZE_MAX / 8) fail(Outcome::bad_size);

  add_caveat("cuFFT's work area was guessed; its manual allows from 1 to 8 times the data.");
  const size_t last = sizes.back();
  size_t bytes = transform.has_real_side ? whole / last * (last / 2 + 1) : whole;
  for (const long long size : sizes) {
    if (!needs_bluestein(size)) continue;
    bytes = std::max<size_t>(bytes, whole / size * 2 * std::bit_ceil<size_t>(2 * size - 1));
  }
  return guessed_bytes(Assumed::cufft_workspace, bytes, 8 * whole);
}

struct FftPlan {
  bool allocates = true;
  std::optional<size_t> work_size;
  std::optional<DeviceBuffer> work_area;
  CUstream stream = nullptr;
};

struct FftPlans {
  std::mutex mutex;
  std::map<int, FftPlan> by_handle;
  int last_handle = 0;
};

// Never destroyed, since programs destroy plans from their exit handlers.
FftPlans& fft_plans() {
  static auto* plans = new FftPlans;
  return *plans;
}

int with_plan(int handle, auto body) {
  return cufft([&] {
    const std::lock_guard lock(fft_plans().mutex);
    const auto found = fft_plans().by_handle.find(handle);
    if (found == fft_plans().by_handle.end()) fail(Outcome::bad_handle);
    body(found->second);
  });
}

int make_plan(int handle, size_t* size, auto describe) {
  return with_plan(handle, [&](FftPlan& plan) {
    if (plan.work_size) fail(Outcome::bad_handle);
    const size_t bytes = work_bytes(describe());
    use_device();
    if (plan.allocates && bytes > 0) plan.work_area.emplace(bytes);
    plan.work_size = bytes;
    if (size) *size = bytes;
  });
}

int execute_plan(const char* function, int handle, const void* input, const void* output) {
  return with_plan(handle, [&](const FftPlan& plan) {
    if (!plan.work_size) fail(Outcome::bad_handle);
    require(input && output);
    launch(function, plan.stream);
  });
}

}  // namespace

int cufft_status(Outcome outcome) {
  switch (outcome) {
    case Outcome::success: return 0;
    case Outcome::bad_handle: return 1;
    case Outcome::out_of_memory: return 2;
    case Outcome::bad_argument: return 4;
    case Outcome::bad_size: return 8;
    case Outcome::unsupported: return 16;
    default: return 5;
  }
}

extern "C" {

int cufftCreate(int* handle) {
  return cufft([&] {
    const std::lock_guard lock(fft_plans().mutex);
    deref(handle) = ++fft_plans().last_handle;
    fft_plans().by_handle.try_emplace(*handle);
  });
}

int cufftDestroy(int handle) {
  return with_plan(handle, [&](FftPlan&) { fft_plans().by_handle.erase(handle); });
}

int cufftSetStream(int handle, CUstream stream) {
  return with_plan(handle, [&](FftPlan& plan) { plan.stream = stream; });
}

int cufftSetAutoAllocation(int handle, int allocates) {
  return with_plan(handle, [&](FftPlan& plan) { plan.allocates = allocates != 0; });
}

// The program's area takes the place of the plan's own.
int cufftSetWorkArea(int handle, void*) {
  return with_plan(handle, [&](FftPlan& plan) { plan.work_area.reset(); });
}

int cufftGetSize(int handle, size_t* size) {
  return with_plan(handle, [&](const FftPlan& plan) { deref(size) = plan.work_size.value_or(0); });
}

// Each way to describe a transform can make a plan, or only ask for its size.
#define MAKE_AND_SIZE(prefix, form, transform, ...)                                   \
  int prefix##MakePlan##form(int handle, __VA_ARGS__, size_t* size) {                 \
    return make_plan(handle, size, [&] { return transform; });                        \
  }                                                                                   \
  int prefix##GetSize##form(int handle, __VA_ARGS__, size_t* size) {                  \
    return with_plan(handle, [&](FftPlan&) { deref(size) = work_bytes(transform); }); \
  }
#define EVERY_FORM(form, transform, ...)                                       \
  MAKE_AND_SIZE(cufft, form, transform, __VA_ARGS__)                           \
  int cufftEstimate##form(__VA_ARGS__, size_t* size) {                         \
    return cufft([&] { deref(size) = work_bytes(transform); });                \
  }                                                                            \
  int cufftPlan##form(int* handle, __VA_ARGS__) {                              \
    if (const int status = cufftCreate(handle)) return status;                 \
    const int status = make_plan(*handle, nullptr, [&] { return transform; }); \
    if (status != 0) cufftDestroy(*handle);                                    \
    return status;                                                             \
  }
EVERY_FORM(1d, of_type({x}, type, batch), int x, int type, int batch)
EVERY_FORM(2d, of_type({x, y}, type, 1), int x, int y, int type)
EVERY_FORM(3d, of_type({x, y, z}, type, 1), int x, int y, int z, int type)
EVERY_FORM(Many, of_type(sizes_of(rank, sizes), type, batch), int rank, int* sizes, int*, int, int,
           int*, int, int, int type, int batch)
MAKE_AND_SIZE(cufft, Many64, of_type(sizes_of(rank, sizes), type, batch), int rank,
              long long* sizes, void*, long, long, void*, long, long, int type, long long batch)
MAKE_AND_SIZE(cufftXt, Many, of_data_types(sizes_of(rank, sizes), from, to, batch), int rank,
              long long* sizes, void*, long, long, int from, void*, long, long, int to,
              long long batch)

#define EXECUTES(name)                                 \
  int name(int handle, void* input, void* output) {    \
    return execute_plan(#name, handle, input, output); \
  }
EXECUTES(cufftExecC2C)
EXECUTES(cufftExecR2C)
EXECUTES(cufftExecC2R)
EXECUTES(cufftExecZ2Z)
EXECUTES(cufftExecD2Z)
EXECUTES(cufftExecZ2D)
EXECUTES(cufftXtExec)

}  // extern "C"
}  // namespace sim::libraries
