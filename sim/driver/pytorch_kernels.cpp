#include "sim/driver/pytorch_kernels.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <vector>

#include "sim/driver/block.h"
#include "sim/driver/copy.h"

namespace sim {
namespace {

using namespace std::string_view_literals;

constexpr int most_elements = 1024;

template <class T>
T read(const void* argument, size_t offset = 0) {
  T value;
  std::memcpy(&value, static_cast<const char*>(argument) + offset, sizeof value);
  return value;
}

bool is_few(int count) { return count > 0 && count <= most_elements; }

bool is_in_a_block(const void* pointer) { return block_containing(address_of(pointer)) != nullptr; }

std::vector<int64_t> integers_at(const void* pointer, int count) {
  std::vector<int64_t> values(count);
  copy(values.data(), pointer, values.size() * sizeof(int64_t));
  return values;
}

// An elementwise kernel over dense tensors takes their length, a functor, and their addresses with
// the output's first.
bool run_fill(size_t element_bytes, void** arguments) {
  const int count = read<int>(arguments[0]);
  void* output = read<void*>(arguments[2]);
  if (!is_few(count) || !is_in_a_block(output)) return false;
  std::vector<char> bytes(count * element_bytes);
  for (size_t at = 0; at < bytes.size(); at += element_bytes) {
    std::memcpy(&bytes[at], arguments[1], element_bytes);
  }
  copy(output, bytes.data(), bytes.size());
  return true;
}

// torch.cat takes its output and a table of the inputs, one for each row of the grid. The table's
// columns are addresses and then, in 32 bits, places in the output, lengths and element counts.
bool run_join(const KernelKind& kind, unsigned inputs, void** arguments) {
  char* output = read<char*>(arguments[0]);
  const auto address = [&](size_t i) { return read<void*>(arguments[1], i * sizeof(void*)); };
  const auto bytes = [&](size_t column, size_t i) {
    const size_t at = kind.slots * sizeof(void*) + (column * kind.slots + i) * sizeof(uint32_t);
    return read<uint32_t>(arguments[1], at) * kind.element_bytes;
  };
  if (inputs > kind.slots || !is_in_a_block(output)) return false;
  for (size_t i = 0; i < inputs; ++i) {
    if (bytes(1, i) != bytes(2, i) || bytes(0, i) + bytes(1, i) > MiB) return false;
    if (bytes(1, i) > 0 && !is_in_a_block(address(i))) return false;
  }
  for (size_t i = 0; i < inputs; ++i) copy(output + bytes(0, i), address(i), bytes(1, i));
  return true;
}

// The output is the first input plus a multiple of the second. The functor has the factor, after
// the second input if that is a plain number.
bool run_add(bool of_number, void** arguments) {
  const int count = read<int>(arguments[0]);
  const auto tensor = [&](size_t i) { return read<void*>(arguments[2], i * sizeof(void*)); };
  if (!is_few(count) || !is_in_a_block(tensor(0)) || !is_in_a_block(tensor(1))) return false;
  const auto factor = read<uint64_t>(arguments[1], of_number ? sizeof(int64_t) : 0);
  std::vector<int64_t> values = integers_at(tensor(1), count);
  const std::vector<int64_t> others =
      of_number ? std::vector(count, read<int64_t>(arguments[1])) : integers_at(tensor(2), count);
  for (int i = 0; i < count; ++i) values[i] = static_cast<int64_t>(values[i] + factor * others[i]);
  copy(tensor(0), values.data(), values.size() * sizeof(int64_t));
  return true;
}

bool run_compare(void** arguments) {
  enum Relation : int { at_least, greater, at_most, less };
  const int count = read<int>(arguments[0]);
  const auto relation = read<Relation>(arguments[1]);
  const auto tensors = read<std::array<void*, 3>>(arguments[2]);
  if (!is_few(count) || !std::ranges::all_of(tensors, is_in_a_block)) return false;
  std::vector<char> results(count);
  std::ranges::transform(integers_at(tensors[1], count), integers_at(tensors[2], count),
                         results.begin(), [&](int64_t a, int64_t b) {
                           if (a == b) return relation == at_least || relation == at_most;
                           return (a > b) == (relation == at_least || relation == greater);
                         });
  copy(tensors[0], results.data(), results.size());
  return true;
}

// The functor says whether to negate, and then has the number.
bool run_equals_number(void** arguments) {
  const int count = read<int>(arguments[0]);
  const bool negated = read<int>(arguments[1]) != 0;
  const auto number = read<int64_t>(arguments[1], sizeof(int64_t));
  const auto tensors = read<std::array<void*, 2>>(arguments[2]);
  if (!is_few(count) || !std::ranges::all_of(tensors, is_in_a_block)) return false;
  std::vector<char> results(count);
  std::ranges::transform(integers_at(tensors[1], count), results.begin(),
                         [&](int64_t value) { return (value == number) != negated; });
  copy(tensors[0], results.data(), results.size());
  return true;
}

// A reduction takes one structure. These are places in it, which is why so much is checked.
bool run_reduction(SmallKernel kernel, const void* reduction) {
  enum Offset : size_t {
    element_bytes = 16,
    inputs = 20,
    outputs = 24,
    dimensions = 80,
    first_stride = 384,
    source = 992,
    destination = 1000,
  };
  const int count = read<int>(reduction, inputs);
  if (read<int>(reduction, element_bytes) != sizeof(int64_t) || !is_few(count) ||
      read<int>(reduction, outputs) != 1) {
    return false;
  }
  const bool dense = count == 1 || (read<int>(reduction, dimensions) == 1 &&
                                    read<int>(reduction, first_stride) == sizeof(int64_t));
  const void* input = read<void*>(reduction, source);
  void* output = read<void*>(reduction, destination);
  if (!dense || !is_in_a_block(input) || !is_in_a_block(output)) return false;
  const std::vector<int64_t> values = integers_at(input, count);
  uint64_t total = 0;  // unsigned, so that it wraps round as on a GPU
  for (const int64_t value : values) total += value;
  const uint64_t result = kernel == SmallKernel::max ? std::ranges::max(values) : total;
  copy(output, &result, sizeof result);
  return true;
}

// Of a type whose mangled name starts `text`; 0 for any other.
size_t bytes_of_type(std::string_view text) {
  if (text.starts_with("N3c104Half") || text.starts_with("N3c108BFloat16")) return 2;
  constexpr std::pair<std::string_view, size_t> built_in[] = {
      {"abh", 1}, {"st", 2}, {"fij", 4}, {"dlm", 8}};
  for (const auto& [letters, bytes] : built_in) {
    if (!text.empty() && letters.find(text[0]) != letters.npos) return bytes;
  }
  return 0;
}

}  // namespace

KernelKind kind_of_kernel(std::string_view name) {
  if (!name.starts_with("_ZN2at6native")) return {};
  const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
  const bool elementwise = has("EEviT0_T1_") || has("EEviT_T0_");
  const bool dense = has("vectorized_elementwise_kernel") ||
                     (has("unrolled_elementwise_kernel") && has("StoreWithoutCast"));
  if (elementwise && dense) {
    constexpr std::string_view fill = "11FillFunctorI";
    if (has(fill)) {
      const size_t bytes = bytes_of_type(name.substr(name.find(fill) + fill.size()));
      if (bytes) return {true, SmallKernel::fill, bytes};
    }
    if (has("15CUDAFunctor_addIlE")) return {true, SmallKernel::add};
    if (has("21CUDAFunctorOnSelf_addIlE")) return {true, SmallKernel::add_number};
    if (has("13AUnaryFunctorIllb") && has("16CompareEqFunctorIlE")) {
      return {true, SmallKernel::equals_number};
    }
    if (has("14CompareFunctorIlE") && has("arrayIPcLm3E")) return {true, SmallKernel::compare};
  }
  if (has("CatArrayBatchedCopy") && has("_contigI")) {
    // The element's size, the type of the indices, one dimension, and then the number of slots.
    for (const auto& [part, bytes] : {std::pair{"OpaqueTypeILj1EEEjLi1ELi"sv, size_t{1}},
                                      std::pair{"OpaqueTypeILj8EEEjLi1ELi"sv, size_t{8}}}) {
      if (!has(part)) continue;
      size_t slots = 0;
      std::from_chars(name.data() + name.find(part) + part.size(), name.data() + name.size(),
                      slots);
      return {true, SmallKernel::join, bytes, slots};
    }
  }
  if (has("13reduce_kernelI") && has("8ReduceOpIlNS0_14func_wrapper_tIl")) {
    if (has("11sum_functorIlllE")) return {true, SmallKernel::sum};
    if (has("13MaxNanFunctorIlE")) return {true, SmallKernel::max};
  }
  return {true};
}

bool run_small_kernel(const KernelKind& kind, unsigned grid_height, void** arguments) {
  if (!arguments) return false;
  switch (kind.small) {
    case SmallKernel::none: return false;
    case SmallKernel::fill: return run_fill(kind.element_bytes, arguments);
    case SmallKernel::join: return run_join(kind, grid_height, arguments);
    case SmallKernel::add:
    case SmallKernel::add_number: return run_add(kind.small == SmallKernel::add_number, arguments);
    case SmallKernel::compare: return run_compare(arguments);
    case SmallKernel::equals_number: return run_equals_number(arguments);
    case SmallKernel::sum:
    case SmallKernel::max: return run_reduction(kind.small, arguments[0]);
  }
  return false;
}

}  // namespace sim
