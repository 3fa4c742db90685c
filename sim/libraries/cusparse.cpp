// cuSPARSE: handles, buffers, and what a routine tells the host.
#include "sim/libraries/cusparse.h"

#include <dlfcn.h>

#include <algorithm>
#include <climits>

#include "sim/libraries/cusparse_counts.h"

#include "sim/libraries/guesses.h"

namespace sim::libraries {
namespace {

struct SparseHandle : Handle {
  HandleMemory memory{Assumed::cusparse_handle};
  int scalars_on_device = 0;
};

size_t product_of(int64_t first, int64_t second, size_t bytes) {
  size_t result = 0;
  require(first >= 0 && second >= 0 && !__builtin_mul_overflow(first, second, &result) &&
          !__builtin_mul_overflow(result, bytes, &result));
  return result;
}

void give_total(const Call& call, int* total, int64_t entries) {
  launch(call.function, call.handle->stream);
  const int count = static_cast<int>(std::min<int64_t>(entries, INT_MAX));
  store(&deref(total), &count, sizeof count);
}

}  // namespace

int cusparse_status(Outcome outcome) {
  switch (outcome) {
    case Outcome::success: return 0;
    case Outcome::bad_handle: return 1;
    case Outcome::out_of_memory: return 2;
    case Outcome::bad_argument: return 3;
    case Outcome::unsupported: return 10;
    default: return 6;
  }
}

namespace cusparse_rules {

// A radix sort passes keys and positions of 32 bits between two pairs of arrays.
size_t sorting(int64_t entries) { return product_of(entries, 4, sizeof(int)); }

// A copy of the matrix, in the order in which its rows can be solved.
size_t analysis(int64_t rows, int64_t entries, size_t element_bytes, int64_t block_size) {
  const size_t entry = product_of(block_size, block_size, element_bytes) + sizeof(int);
  return product_of(rows, 1, sizeof(int)) + product_of(entries, 1, entry);
}

size_t analysis(const SparseMatrix* matrix, const DenseMatrix* right_sides) {
  const size_t element = data_type_bytes(deref(matrix).type);
  return analysis(matrix->rows, matrix->entries, element) +
         product_of(deref(right_sides).rows, right_sides->columns, element);
}

// A copy of the diagonals and the right sides.
size_t banded(int64_t rows, int64_t vectors, size_t element_bytes) {
  return product_of(rows, vectors, element_bytes);
}

// Never 0: a program would then pass a null buffer, which in some calls asks for the size again.
void give_buffer(const Call&, size_t* size, size_t bytes) {
  add_caveat("cuSPARSE's buffers were guessed.");
  deref(size) = std::max<size_t>(guessed_bytes(Assumed::cusparse_workspace, bytes), 256);
}

void give_int_buffer(const Call& call, int* size, size_t bytes) {
  give_buffer(call, &bytes, bytes);
  require(bytes <= INT_MAX);
  deref(size) = static_cast<int>(bytes);
}

void give_no_pivot(const Call&, int* position) {
  add_caveat("cuSPARSE was assumed to find no zero pivot.");
  const int none = -1;
  store(&deref(position), &none, sizeof none);
}

void give_dot(const Call& call, void* result, int type) {
  require(result && data_type_bytes(type) > 0);
  launch(call.function, call.handle->stream);
  if (static_cast<SparseHandle*>(call.handle)->scalars_on_device) return;
  std::fill_n(static_cast<char*>(result), data_type_bytes(type), 0);
  add_caveat(
      "cuSPARSE gave the host a result that it did not compute; if that steers the program, its "
      "memory differs on hardware.");
}

SparseMatrix csr(int rows, int columns, int entries, void* offsets, void* indices) {
  return {SparseFormat::csr, rows,    columns,          entries,         offsets,
          indices,           nullptr, index_of_32_bits, index_of_32_bits};
}

void count_dense(const Call& call, int* total, int rows, int columns, void* values, int leading,
                 size_t element_bytes) {
  give_total(call, total, entries_of_dense({rows, columns, leading, values}, element_bytes));
}

void count_dense_matrix(const Call& call, const DenseMatrix* dense, SparseMatrix* sparse) {
  require(dense && sparse);
  // The program has chosen the blocks of that format itself.
  if (sparse->format != SparseFormat::blocked_ell) {
    sparse->entries = entries_of_dense(*dense, data_type_bytes(dense->type));
  }
  launch(call.function, call.handle->stream);
}

void count_sum(const Call& call, int* total, const SparseMatrix& first,
               const SparseMatrix& second) {
  give_total(call, total, entries_of_sum(first, second));
}

}  // namespace cusparse_rules

extern "C" {

int cusparseCreate(SparseHandle** handle) {
  return cusparse([&] {
    SparseHandle*& result = deref(handle);
    use_device();
    result = new SparseHandle;
  });
}

int cusparseDestroy(SparseHandle* handle) {
  return cusparse([&] { delete &deref(handle); });
}

#define SPARSE_SETTING(name, field) HANDLE_SETTING(cusparse, cusparse, name, field, SparseHandle)
SPARSE_SETTING(Stream, stream)
SPARSE_SETTING(PointerMode, scalars_on_device)

// NVIDIA's library gives its version in parts without a handle.
int cusparseGetVersion(SparseHandle*, int* version) {
  return cusparse([&] {
    void* library = dlopen("libcusparse.so.12", RTLD_LAZY | RTLD_NOLOAD);
    auto* property = reinterpret_cast<int (*)(int, int*)>(
        library ? dlsym(library, "cusparseGetProperty") : nullptr);
    if (!property) fail(Outcome::unsupported);
    int parts[3] = {};
    for (int part = 0; part < 3; ++part) require(property(part, &parts[part]) == 0);
    deref(version) = parts[0] * 1000 + parts[1] * 100 + parts[2];
  });
}

}  // extern "C"
}  // namespace sim::libraries
