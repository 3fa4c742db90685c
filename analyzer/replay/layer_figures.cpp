#include "analyzer/replay/layer_figures.h"

#include <numeric>

#include "gpumem/base/flat_map.h"

namespace gpumem::replay {
namespace {

class LayerLevels {
 public:
  LayerLevels(size_t layers, Period period) : most_(layers), period_(period) {}

  void add(const Block& block, bool is_birth) {
    if (block.layer == kNoLayer || block.type == MemoryType::other) return;
    // Each step on its own, since a result often lives on until the next one has been made.
    const uint64_t step = block.type > MemoryType::updater_state ? block.step : 0;
    uint64_t* level =
        levels_.emplace(step << 32 | block.layer << 4 | static_cast<uint8_t>(block.type)).first;
    if (level == nullptr) throw std::bad_alloc();
    *level += is_birth ? block.own_size() : -block.own_size();
    if (is_birth && period_.has(block.born))
      most_[block.layer][block.type] = std::max(most_[block.layer][block.type], *level);
    if (*level == 0) levels_.erase(level);
  }
  std::vector<report::TypeBytes> take() { return std::move(most_); }

 private:
  std::vector<report::TypeBytes> most_;
  FlatMap<uint64_t> levels_;
  Period period_;
};

class PeakSplit {
 public:
  explicit PeakSplit(Period period) : period_(period) {}

  void add(const Block& block, bool is_birth) {
    const uint64_t sign = is_birth ? 1 : -uint64_t{1};
    now_[block.type] += sign * block.own_size();
    now_[MemoryType::other] += sign * (block.size - block.own_size());
    level_ += sign * block.size;
    if (level_ <= highest_ || !is_birth || !period_.has(block.born)) return;
    highest_ = level_;
    peak_ = now_;
  }
  const report::TypeBytes& peak() const { return peak_; }

 private:
  report::TypeBytes now_{};
  report::TypeBytes peak_{};
  uint64_t level_ = 0;
  uint64_t highest_ = 0;
  Period period_;
};

auto lies_on(const Trace& trace, format::Account device) {
  const bool in_pool = std::ranges::any_of(
      trace.blocks, [&](const Block& block) { return block.device == device && block.in_pool; });
  return [=](const Block& block) { return block.device == device && block.in_pool == in_pool; };
}

}  // namespace

// A radix sort, so that its time grows no faster than the blocks.
void sort_by_time(std::vector<Death>& deaths) {
  constexpr uint32_t kDigitBits = 11;
  constexpr uint32_t kDigits = 1 << kDigitBits;
  if (deaths.size() < kDigits) {
    std::ranges::sort(deaths);
    return;
  }
  uint32_t used_bits = 0;
  for (const Death& death : deaths) used_bits |= death.time;
  std::vector<Death> sorted(deaths.size());
  for (uint32_t shift = 0; uint64_t{used_bits} >> shift != 0; shift += kDigitBits) {
    std::array<uint32_t, kDigits> places{};
    for (const Death& death : deaths) ++places[(death.time >> shift) % kDigits];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    for (const Death& death : deaths) sorted[places[(death.time >> shift) % kDigits]++] = death;
    deaths.swap(sorted);
  }
}

std::vector<Block> blocks_on(const Trace& trace, format::Account device) {
  const auto is_there = lies_on(trace, device);
  std::vector<Block> blocks;
  blocks.reserve(std::ranges::count_if(trace.blocks, is_there));
  std::ranges::copy_if(trace.blocks, std::back_inserter(blocks), is_there);
  return blocks;
}

std::vector<report::TypeBytes> layer_bytes(const std::vector<Block>& blocks, size_t layers,
                                           Period period) {
  LayerLevels levels(layers, period);
  in_order(blocks, [&](size_t index, bool is_birth) { levels.add(blocks[index], is_birth); });
  return levels.take();
}

report::TypeBytes split_at_peak(const std::vector<Block>& blocks, Period period) {
  PeakSplit split(period);
  in_order(blocks, [&](size_t index, bool is_birth) { split.add(blocks[index], is_birth); });
  return split.peak();
}

[[gnu::flatten]] DeviceFigures figures_on(const Trace& trace, format::Account device) {
  LayerLevels levels(trace.layers.size(), trace.period);
  PeakSplit split(trace.period);
  const std::span blocks = trace.blocks;
  const auto add = [&](size_t index, bool is_birth) {
    levels.add(blocks[index], is_birth);
    split.add(blocks[index], is_birth);
  };
  in_order(trace.blocks, add, lies_on(trace, device));
  return {levels.take(), split.peak()};
}

}  // namespace gpumem::replay
