// cuBLAS and cuBLASLt: handles, and what cublas.txt cannot describe.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "sim/libraries/cublas.h"
#include "sim/libraries/guesses.h"
#include "sim/private_calls.h"

namespace sim::libraries {
namespace {

struct Blas : Handle {
  HandleMemory memory{Assumed::cublas_handle};
  int scalars_on_device = 0;
  int math_mode = 0;
  int atomics_mode = 0;
  int multiprocessors = 0;
  int emulation_strategy = 0;
};

struct Heuristic {
  uint64_t algorithm[8];
  size_t workspace_bytes;
  int status;
  float waves;
  int reserved[4];
};

// The program has set its workspace aside by now, so what an algorithm uses of it changes nothing.
constexpr Heuristic only_algorithm{{}, 0, 0, 1, {}};

// Columns of `rows` elements, each `leading` elements after the last.
int copy_matrix(int rows, int columns, int element, const void* from, int from_leading, void* to,
                int to_leading, CUstream stream) {
  return cublas([&] {
    require(rows >= 0 && columns >= 0 && element > 0 && from_leading > 0 && to_leading > 0);
    use_device();
    const size_t bytes = element;
    CUDA_MEMCPY2D copy{};
    copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
    copy.srcDevice = reinterpret_cast<CUdeviceptr>(from);
    copy.dstDevice = reinterpret_cast<CUdeviceptr>(to);
    copy.srcPitch = bytes * from_leading;
    copy.dstPitch = bytes * to_leading;
    copy.WidthInBytes = bytes * rows;
    copy.Height = columns;
    check(DRIVER(cuMemcpy2DAsync)(&copy, stream));
  });
}

int typed_result(const char* function, Handle* handle, void* result, int type) {
  const size_t size = data_type_bytes(type);
  return cublas_status(size ? compute_result(function, handle, result, size)
                            : Outcome::unsupported);
}

}  // namespace

int cublas_status(Outcome outcome) {
  switch (outcome) {
    case Outcome::success: return 0;
    case Outcome::out_of_memory: return 3;
    case Outcome::bad_argument: return 7;
    case Outcome::unsupported: return 15;
    default: return 13;
  }
}

// Of each element, as a rule for read-backs names it.
static const char* result_type(std::string_view function) {
  if (function.starts_with("cublasI")) return "integer";
  if (function.starts_with("cublasC")) return "float32";
  return function.starts_with("cublasZ") ? "float64" : "real";
}

Outcome compute_result(const char* function, Handle* handle, void* result, size_t size) {
  if (!handle || !result) return Outcome::bad_argument;
  if (!static_cast<Blas*>(handle)->scalars_on_device) {
    std::memset(result, 0, size);
    if (!gpumem_sim_read_back(result, size, result_type(function))) {
      add_caveat(
          "cuBLAS gave the host a result that it did not compute; if that steers the program, its "
          "memory differs on hardware.");
    }
  }
  return compute(function, handle);
}

Outcome compute_info(const char* function, Handle* handle, void* info) {
  if (!info) return Outcome::bad_argument;
  *static_cast<int*>(info) = 0;
  return compute(function, handle);
}

extern "C" {

int cublasCreate_v2(Blas** handle) {
  return cublas([&] {
    Blas*& result = deref(handle);
    result = new Blas;
  });
}

int cublasDestroy_v2(Blas* handle) {
  return cublas([&] { delete &deref(handle); });
}

#define SETTING(name, field) HANDLE_SETTING(cublas, cublas, name, field, Blas)
SETTING(Stream_v2, stream)
SETTING(PointerMode_v2, scalars_on_device)
SETTING(MathMode, math_mode)
SETTING(AtomicsMode, atomics_mode)
SETTING(SmCountTarget, multiprocessors)
SETTING(EmulationStrategy, emulation_strategy)

#define TRANSFERS(verb)                                                                            \
  int cublas##verb##MatrixAsync(int rows, int columns, int element, const void* from,              \
                                int from_leading, void* to, int to_leading, CUstream stream) {     \
    return copy_matrix(rows, columns, element, from, from_leading, to, to_leading, stream);        \
  }                                                                                                \
  int cublas##verb##Matrix(int rows, int columns, int element, const void* from, int from_leading, \
                           void* to, int to_leading) {                                             \
    return copy_matrix(rows, columns, element, from, from_leading, to, to_leading, nullptr);       \
  }                                                                                                \
  int cublas##verb##VectorAsync(int count, int element, const void* from, int from_step, void* to, \
                                int to_step, CUstream stream) {                                    \
    return copy_matrix(1, count, element, from, from_step, to, to_step, stream);                   \
  }                                                                                                \
  int cublas##verb##Vector(int count, int element, const void* from, int from_step, void* to,      \
                           int to_step) {                                                          \
    return copy_matrix(1, count, element, from, from_step, to, to_step, nullptr);                  \
  }
TRANSFERS(Set)
TRANSFERS(Get)

#define OF_TWO_VECTORS(name)                                                                 \
  int name(Blas* handle, long, void*, int, long, void*, int, long, void* result, int type) { \
    return typed_result(#name, handle, result, type);                                        \
  }
#define OF_ONE_VECTOR(name)                                                \
  int name(Blas* handle, long, void*, int, long, void* result, int type) { \
    return typed_result(#name, handle, result, type);                      \
  }
OF_TWO_VECTORS(cublasDotEx)
OF_TWO_VECTORS(cublasDotEx_64)
OF_TWO_VECTORS(cublasDotcEx)
OF_TWO_VECTORS(cublasDotcEx_64)
OF_ONE_VECTOR(cublasNrm2Ex)
OF_ONE_VECTOR(cublasNrm2Ex_64)
OF_ONE_VECTOR(cublasAsumEx)
OF_ONE_VECTOR(cublasAsumEx_64)

int cublasLtCreate(Handle** handle) {
  return cublas([&] {
    Handle*& result = deref(handle);
    result = new Handle;
  });
}

int cublasLtDestroy(Handle* handle) {
  return cublas([&] { delete &deref(handle); });
}

int cublasLtMatmulAlgoGetHeuristic(Handle*, void*, void*, void*, void*, void*, void*, int wanted,
                                   Heuristic* results, int* count) {
  return cublas([&] {
    require(wanted > 0);
    deref(results) = only_algorithm;
    deref(count) = 1;
  });
}

int cublasLtMatmulAlgoCheck(Handle*, void*, void*, void*, void*, void*, void*, Heuristic* result) {
  return cublas([&] { deref(result) = only_algorithm; });
}

// The only algorithm claims no capability.
int cublasLtMatmulAlgoCapGetAttribute(void*, int, char* value, size_t size, size_t* written) {
  return cublas([&] {
    require(value != nullptr || size == 0);
    std::fill_n(value, size, 0);
    if (written != nullptr) *written = size;
  });
}

int cublasLtMatmul(Handle*, void*, void*, void*, void*, void*, void*, void*, void*, void*, void*,
                   void*, void*, void*, size_t, CUstream stream) {
  return cublas([&] { launch("cublasLtMatmul", stream); });
}

int cublasLtMatrixTransform(Handle*, void*, void*, void*, void*, void*, void*, void*, void*, void*,
                            CUstream stream) {
  return cublas([&] { launch("cublasLtMatrixTransform", stream); });
}

}  // extern "C"
}  // namespace sim::libraries
