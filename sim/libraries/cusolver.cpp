// cuSOLVER's dense routines: handles, workspaces, and what a routine tells its caller.
#include "sim/libraries/cusolver.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <numeric>
#include <vector>

#include "sim/libraries/guesses.h"

namespace sim::libraries {
namespace {

struct Solver : Handle {
  HandleMemory memory{Assumed::cusolver_handle};
  int deterministic_mode = 1;
  int math_mode = 1;
  int emulation_strategy = 0;
};

double area(int64_t rows, int64_t columns) {
  require(rows >= 0 && columns >= 0);
  return static_cast<double>(rows) * static_cast<double>(columns);
}

// As in LAPACK, even an empty problem has a workspace of one element.
size_t guessed_workspace(double elements, size_t element_bytes, size_t limit) {
  const double by_rule = std::max(elements, 1.0) * static_cast<double>(element_bytes);
  require(element_bytes > 0 && by_rule <= static_cast<double>(limit));
  add_caveat("cuSOLVER's workspaces were guessed.");
  const size_t size = guessed_bytes(Assumed::cusolver_workspace, static_cast<size_t>(by_rule));
  require(size <= limit);
  return std::max(size, element_bytes);
}

template <class Index>
void keep_rows_in_place(Index* pivots, int64_t count) {
  require(count >= 0);
  std::vector<Index> rows(pivots ? count : 0);
  std::iota(rows.begin(), rows.end(), 1);
  store(pivots, rows.data(), rows.size() * sizeof(Index));
}

void note_convergence() {
  add_caveat(
      "cuSOLVER told the host that it converged at once, with no error; if that steers the "
      "program, "
      "its memory differs on hardware.");
}

int64_t eigenvalues_in(int range, int64_t order, int64_t first, int64_t last) {
  enum { all = 1001, by_index = 1002, by_value = 1003 };
  require(range == all || range == by_index || range == by_value);
  if (range == by_index)
    return std::clamp<int64_t>(last - first + 1, 0, std::max<int64_t>(order, 0));
  if (range == by_value)
    add_caveat("cuSOLVER was assumed to find every eigenvalue in the interval.");
  return order;
}

}  // namespace

int cusolver_status(Outcome outcome) {
  switch (outcome) {
    case Outcome::success: return 0;
    case Outcome::bad_handle: return 1;
    case Outcome::out_of_memory: return 2;
    case Outcome::bad_argument: return 3;
    case Outcome::unsupported: return 9;
    default: return 6;
  }
}

namespace cusolver_rules {

// LAPACK's blocked routines work on a panel of columns at a time, of 64 at the most.
double panel(int64_t rows, int64_t columns) {
  return area(std::max(rows, columns), std::min<int64_t>({rows, columns, 64}));
}

// From cuSOLVER's manual.
double lu(int64_t rows, int64_t columns) { return area(rows, columns); }

// The 32-bit syevd is reported to fail above 26,732 rows, where three matrices pass 2^31 elements.
double eigen(int64_t order, int64_t batch) { return 3 * area(order, order) * area(batch, 1); }

// Reported for batches of small matrices: each is padded to a tile of 32 by 32, beside a copy.
double jacobi(int64_t rows, int64_t columns, int64_t batch) {
  return (area(32, 32) + area(rows + 1, columns + 1)) * area(batch, 1);
}

// A copy of the matrix, and the eigenproblem of its shorter side.
double svd(int64_t rows, int64_t columns, int64_t batch) {
  return area(rows, columns) * area(batch, 1) + eigen(std::min(rows, columns), batch);
}

// A copy to factor, since the original gives the residuals, and that factorization's workspace.
double refinement(int64_t rows, int64_t columns, int64_t right_sides) {
  return area(rows, columns) + lu(rows, columns) + area(rows, right_sides);
}

void give_count(const Call& call, int* count, double elements) {
  // The type is the letter after cusolverDn.
  const char type = call.function[std::strlen("cusolverDn")];
  const size_t element = type == 'S' ? 4 : type == 'Z' ? 16 : 8;
  deref(count) =
      static_cast<int>(guessed_workspace(elements, element, INT_MAX * element) / element);
}

void give_bytes(const Call&, size_t* size, size_t element_bytes, double elements) {
  deref(size) = guessed_workspace(elements, element_bytes, SIZE_MAX / 2);
}

void give_sizes(const Call& call, size_t* on_device, size_t* on_host, int type, double elements) {
  give_bytes(call, on_device, data_type_bytes(type), elements);
  deref(on_host) = 0;
}

// A status that the program reads is covered by the caveat for values read back.
void succeed(const Call& call, int* info, int64_t count) {
  require(count >= 0);
  launch(call.function, call.handle->stream);
  const std::vector<int> zeros(count);
  store(info, zeros.data(), zeros.size() * sizeof(int));
}

// Pivots count from 1, and programs index by them.
void factor(const Call& call, int* info, int* pivots, int rows, int columns) {
  succeed(call, info);
  keep_rows_in_place(pivots, std::min(rows, columns));
}

void factor_64(const Call& call, int* info, int64_t* pivots, int64_t rows, int64_t columns) {
  succeed(call, info);
  keep_rows_in_place(pivots, std::min(rows, columns));
}

void refine(const Call& call, int* info, int* iterations) {
  succeed(call, info);
  give_sweeps(call, iterations);
}

void approximate(const Call& call, int* info, double* errors, int count) {
  succeed(call, info, count);
  if (!errors) return;
  note_convergence();
  std::fill_n(errors, count, 0);
}

void find_some(const Call& call, int* info, int64_t* found, int range, int64_t order, int64_t first,
               int64_t last) {
  deref(found) = eigenvalues_in(range, order, first, last);
  succeed(call, info);
}

void give_residual(const Call&, double* residual) {
  note_convergence();
  deref(residual) = 0;
}

void give_sweeps(const Call&, int* sweeps) {
  note_convergence();
  deref(sweeps) = 1;
}

}  // namespace cusolver_rules

extern "C" {

int cusolverDnCreate(Solver** handle) {
  return cusolver([&] {
    Solver*& result = deref(handle);
    result = new Solver;
  });
}

int cusolverDnDestroy(Solver* handle) {
  return cusolver([&] { delete &deref(handle); });
}

#define SOLVER_SETTING(name, field) HANDLE_SETTING(cusolver, cusolverDn, name, field, Solver)
SOLVER_SETTING(Stream, stream)
SOLVER_SETTING(DeterministicMode, deterministic_mode)
SOLVER_SETTING(MathMode, math_mode)
SOLVER_SETTING(EmulationStrategy, emulation_strategy)

// The table cannot describe these, because the interval's bounds are passed as numbers.
#define SOME_EIGENVALUES(name, Real, ...)                                                        \
  int cusolverDn##name##_bufferSize(Handle* handle, __VA_ARGS__, Real, Real, int, int, int*,     \
                                    void*, int* count) {                                         \
    return cusolver([&, function = __func__] {                                                   \
      (void)range;                                                                               \
      cusolver_rules::give_count(Call(function, handle), count, cusolver_rules::eigen(order));   \
    });                                                                                          \
  }                                                                                              \
  int cusolverDn##name(Handle* handle, __VA_ARGS__, Real, Real, int first, int last, int* found, \
                       void*, void*, int, int* info) {                                           \
    return cusolver([&, function = __func__] {                                                   \
      deref(found) = static_cast<int>(eigenvalues_in(range, order, first, last));                \
      cusolver_rules::succeed(Call(function, handle), info);                                     \
    });                                                                                          \
  }
#define SOME_EIGENVALUES_OF(kind, Real)                                          \
  SOME_EIGENVALUES(kind##evdx, Real, int, int range, int, int order, void*, int) \
  SOME_EIGENVALUES(kind##gvdx, Real, int, int, int range, int, int order, void*, int, void*, int)
SOME_EIGENVALUES_OF(Ssy, float)
SOME_EIGENVALUES_OF(Dsy, double)
SOME_EIGENVALUES_OF(Che, float)
SOME_EIGENVALUES_OF(Zhe, double)

}  // extern "C"
}  // namespace sim::libraries
