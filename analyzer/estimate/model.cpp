#include "analyzer/estimate/model.h"

#include <charconv>
#include <cmath>

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"

namespace gpumem::estimate {

bool Model::trains() const {
  return std::ranges::any_of(layers, [](const LayerModel& layer) {
    return !layer.lines[MemoryType::parameter_gradients].is_zero() ||
           !layer.lines[MemoryType::activation_gradients].is_zero() ||
           !layer.lines[MemoryType::updater_state].is_zero() ||
           !layer.lines[MemoryType::cached].is_zero();
  });
}

std::optional<unsigned> element_size(const std::string& dtype) {
  if (std::ranges::count(kDataTypes, dtype) == 0) return std::nullopt;
  return dtype == "float64" ? 8 : dtype == "float32" ? 4 : 2;
}

uint64_t parse_batch(const std::string& typed, const std::string& what) {
  const std::optional<uint64_t> batch = whole_number(trimmed(typed));
  if (batch && *batch >= 1 && *batch <= kLargestBatch) return *batch;
  throw Error("{}: '{}' is not a batch size; give a whole number from 1 to {}", what, typed,
              grouped(kLargestBatch));
}

std::optional<double> parse_number(std::string_view typed) {
  double number = 0;
  const auto [rest, error] = std::from_chars(typed.data(), typed.data() + typed.size(), number);
  const bool is_all = error == std::errc() && rest == typed.data() + typed.size();
  return is_all && std::isfinite(number) && number >= 0 ? std::optional(number) : std::nullopt;
}

}  // namespace gpumem::estimate
