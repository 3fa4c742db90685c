#include "analyzer/replay/layer_trace.h"

#include "analyzer/capture/process_log.h"
#include "analyzer/capture/uncached_pools.h"
#include "analyzer/replay/block_source.h"
#include "gpumem/base/flat_map.h"

namespace gpumem::replay {
namespace {

using Event = capture::NumberedEvent;
using format::EventType;

class TraceReader {
 public:
  TraceReader(const capture::Capture& capture, const SiteTable& sites, size_t process,
              format::ScopeId step)
      : summary_(capture.processes[process]), sites_(sites), process_(process), step_(step) {
    name_layers();
    open_calls_.resize(2 * trace_.layers.size());
    for (const auto& [device, pools] : summary_.pools)
      names_blocks_[device] = has_uncached_pool(summary_, device);
    const size_t expected = expected_blocks();
    trace_.blocks.reserve(expected);
    states_.reserve(expected);
  }

  // The trace then has the driver's allocations in place of ggml's and Kokkos's blocks.
  TraceReader& pass_over_uncached_pools() {
    for (const auto& [device, pools] : summary_.pools)
      is_passed_over_[device] = has_only_uncached_pools(summary_, device);
    return *this;
  }

  // Gives the last part. Without `take` that is the only one.
  Trace read(const std::function<void(const Trace&)>& take = {}) {
    capture::ProcessLog log(summary_, {.times = false});
    while (log.step() != capture::ProcessLog::Step::end) {
      if (trace_.blocks.size() == kMostBlocks && !(take && hand_over(take))) {
        trace_.is_cut_short = true;
        break;
      }
      // An event makes one block at most.
      const std::span events = log.events();
      const size_t count = std::min(events.size(), kMostBlocks - trace_.blocks.size());
      apply_all(events.first(count));
      log.advance(count);
    }
    // A call that had not returned: its last block stands for its result.
    for (std::vector<uint32_t>& blocks : open_calls_)
      end_call(blocks, blocks.empty() ? kNever : blocks.back());
    settle_all();
    return std::move(trace_);
  }

 private:
  struct State {
    bool is_labelled = false;
    bool is_result = false;
    bool is_segment = false;
  };

  // As far as the checkpoint knows.
  size_t expected_blocks() const {
    const format::Totals totals =
        summary_.decode_totals(summary_.checkpoint).value_or(format::Totals());
    uint64_t blocks = 0;
    for (format::Account account = 0; account < format::kAccounts; ++account)
      blocks += totals.counters(account).allocations;
    return std::min<uint64_t>(blocks, kMostBlocks);
  }

  // The blocks that a layer's call has made so far.
  std::vector<uint32_t>& open_call(uint32_t layer, bool is_backward) {
    return open_calls_[2 * size_t{layer} + (is_backward ? 1 : 0)];
  }

  void settle_all() {
    size_t kept = 0;
    for (uint32_t number = 0; number < states_.size(); ++number) {
      settle(trace_.blocks[number], states_[number]);
      if (!states_[number].is_segment) trace_.blocks[kept++] = trace_.blocks[number];
    }
    trace_.blocks.resize(kept);
  }

  // Hands over all but the newest blocks, whose types may not have shown yet, and forgets those
  // that have died. False if that would not make room.
  bool hand_over(const std::function<void(const Trace&)>& take) {
    const uint32_t cut = trace_.blocks[kMostBlocks - kMostBlocks / 16].born;
    const auto stays = [&](const Block& block) { return block.died >= cut; };
    const size_t staying = std::ranges::count_if(trace_.blocks, stays);
    if (staying > kMostBlocks / 2 || time_ > kNever - 4 * kMostBlocks) return false;
    std::vector<uint32_t> numbers(kMostBlocks, kNever);
    std::vector<Block> blocks;
    std::vector<State> states;
    blocks.reserve(kMostBlocks);
    for (uint32_t number = 0; number < kMostBlocks; ++number) {
      if (!stays(trace_.blocks[number])) continue;
      numbers[number] = static_cast<uint32_t>(blocks.size());
      blocks.push_back(trace_.blocks[number]);
      states.push_back(states_[number]);
    }
    trace_.period.until = cut;
    settle_all();
    take(trace_);
    trace_.period = {cut, kNever};
    trace_.blocks = std::move(blocks);
    states_ = std::move(states);
    renumber(numbers);
    return true;
  }

  void renumber(const std::vector<uint32_t>& numbers) {
    for (FlatMap<uint32_t>& blocks : live_)
      blocks.for_each([&](uint64_t, uint32_t& number) { number = numbers[number]; });
    for (std::vector<uint32_t>& blocks : open_calls_) {
      for (uint32_t& number : blocks) number = numbers[number];
      std::erase(blocks, kNever);
    }
    if (moving_ != kNever) moving_ = numbers[moving_];
  }

  // Modules of one name, such as those that are made anew for each call, are one layer.
  uint32_t number_of(LayerName name) {
    const auto [entry, is_new] = numbers_.try_emplace(name, trace_.layers.size());
    if (is_new) trace_.layers.push_back(std::move(name));
    return entry->second;
  }

  void name_layers() {
    trace_.layer_numbers.assign(summary_.layers.size() + 1, kNoLayer);
    for (const auto& [layer, name] : summary_.layer_names)
      trace_.layer_numbers[layer] = number_of({name, summary_.layers[layer - 1]});
    for (size_t layer = 1; layer < trace_.layer_numbers.size(); ++layer) {
      const std::string& type = summary_.layers[layer - 1];
      if (trace_.layer_numbers[layer] == kNoLayer)
        trace_.layer_numbers[layer] = number_of({type, type});
    }
    scope_layers_.assign(summary_.scopes.size() + 1, kNoLayer);
    for (uint32_t number = 1; number <= summary_.scopes.size(); ++number) {
      const capture::ScopeRecord& scope = summary_.scopes[number - 1];
      if (scope.is_inferred && scope.parent == format::ScopeId::none)
        step_ = format::ScopeId{number};
      if (summary_.layers.empty() && !scope.is_inferred)
        scope_layers_[number] =
            number_of({sites_.scope_path(process_, format::ScopeId{number}), "scope"});
    }
  }

  uint32_t layer_of(const Event& event) const {
    const auto number = static_cast<uint32_t>(event.site);
    return number < trace_.layer_numbers.size() ? trace_.layer_numbers[number] : kNoLayer;
  }

  uint32_t live(bool in_pool, uint64_t address) const {
    const uint32_t* found = live_[in_pool ? 1 : 0].find(address);
    return found != nullptr ? *found : kNever;
  }

  [[gnu::flatten]] void apply_all(std::span<const Event> events) {
    for (const Event& each : events) by_type(each, [&](const Event& event) { apply(event); });
  }

  void apply(const Event& event) {
    switch (event.type) {
      case EventType::block_origin: origin_ = event; break;
      case EventType::label: label(event); break;
      case EventType::layer_return:
        if (layer_of(event) != kNoLayer)
          end_call(open_call(layer_of(event), event.size != 0), live(true, event.address));
        break;
      case EventType::scope_open: was_opened_[index_of(event.scope())] = true; break;
      case EventType::scope_close: close_scope(event.scope()); break;
      case EventType::failure: is_retrying_ = true; break;
      default:
        if (event.has_site()) change(event);
    }
  }

  void change(const Event& event) {
    const capture::SiteRecord& site = summary_.sites[index_of(event.site)];
    const format::Holding change = change_of(event);
    if (!format::is_device(format::device_of(site.account)) || change.count == 0 ||
        site.kind == format::Kind::pool_total)
      return;
    const bool in_pool = format::is_in_use(site.account);
    const bool is_passed_over = is_passed_over_[format::device_of(site.account)];
    if (in_pool && is_passed_over) return;
    if (event.type == EventType::move_out) {
      moving_ = live(in_pool, event.address);
    } else if (event.type == EventType::move_in) {
      if (moving_ == kNever || site.role != format::Role::pool_segment || is_passed_over) return;
      states_[moving_].is_segment = true;
      trace_.maps_segments |= site.kind == format::Kind::virtual_memory;
    } else {
      if (!in_pool) note_level(site.account, change.bytes);
      change.count == 1 ? add_block(event, site) : end_block(event, site);
    }
  }

  void note_level(format::Account device, uint64_t change) {
    levels_[device] += change;
    if (levels_[device] <= highest_[device]) return;
    highest_[device] = levels_[device];
    trace_.heights.push_back({time_, static_cast<uint8_t>(device), levels_[device]});
  }

  // A library's name for a block is a scope that is never opened, and is no layer.
  format::ScopeId scope_of(const capture::SiteRecord& site) const {
    const bool is_a_name = site.scope != format::ScopeId::none &&
                           !was_opened_[index_of(site.scope)] &&
                           names_blocks_[format::device_of(site.account)];
    return is_a_name ? summary_.scopes[index_of(site.scope)].parent : site.scope;
  }

  void add_block(const Event& event, const capture::SiteRecord& site) {
    const auto number = static_cast<uint32_t>(trace_.blocks.size());
    Block& block = trace_.blocks.emplace_back();
    block.size = event.size;
    block.event = event.number;
    block.born = time_++;
    block.step = static_cast<uint32_t>(trace_.step_ends.size());
    block.layer = scope_layers_[static_cast<uint32_t>(scope_of(site))];
    block.site = event.site;
    block.device = static_cast<uint8_t>(format::device_of(site.account));
    block.in_pool = format::is_in_use(site.account);
    if (block.in_pool && origin_) {
      block.request = std::min(origin_->size, block.size);
      block.pass = static_cast<Pass>(origin_->address % format::kPasses);
      block.stream = static_cast<uint32_t>(origin_->address / format::kPasses);
      if (!summary_.layers.empty()) block.layer = layer_of(*origin_);
      origin_.reset();
      is_retrying_ = false;
    }
    if (block.layer != kNoLayer || block.pass == Pass::optimizer) block.type = MemoryType::working;
    if (block.layer != kNoLayer) {
      std::vector<uint32_t>& call = open_call(block.layer, block.pass == Pass::backward);
      if (call.empty() && block.pass == Pass::backward) in_backward_.push_back(block.layer);
      call.push_back(number);
    }
    live_[block.in_pool ? 1 : 0].set(event.address, number);
    states_.emplace_back();
  }

  void end_block(const Event& event, const capture::SiteRecord& site) {
    FlatMap<uint32_t>& blocks = live_[format::is_in_use(site.account) ? 1 : 0];
    const uint32_t* number = blocks.find(event.address);
    if (number == nullptr) return;
    if (states_[*number].is_segment && !is_retrying_) trace_.releases.push_back(time_);
    trace_.blocks[*number].died = time_++;
    blocks.erase(number);
  }

  void label(const Event& event) {
    const uint32_t number = live(format::labels_pool_block(event.size), event.address);
    if (number == kNever) return;
    Block& block = trace_.blocks[number];
    // The program's own label, which has no layer, stands over those from PyTorch's modules.
    const bool is_programs = layer_of(event) == kNoLayer;
    if (!is_programs) block.layer = layer_of(event);
    if (is_programs || !states_[number].is_labelled) block.type = format::type_of_label(event.size);
    states_[number].is_labelled = true;
  }

  // What is still live has outlived the call, and so is no working memory.
  void end_call(std::vector<uint32_t>& numbers, uint32_t result) {
    for (const uint32_t number : numbers) {
      Block& block = trace_.blocks[number];
      if (block.died != kNever || states_[number].is_labelled) continue;
      states_[number].is_result = number == result && block.pass != Pass::outside;
      block.type = block.pass == Pass::backward ? MemoryType::activation_gradients
                   : states_[number].is_result || block.pass == Pass::inference
                       ? MemoryType::activations
                       : MemoryType::cached;
    }
    numbers.clear();
  }

  void close_scope(format::ScopeId id) {
    const capture::ScopeRecord& scope = summary_.scopes[index_of(id)];
    if (const uint32_t layer = scope_layers_[static_cast<uint32_t>(id)]; layer != kNoLayer)
      end_call(open_call(layer, false), kNever);
    if (scope.is_inferred && scope.name == format::kBackwardName) {
      for (const uint32_t layer : in_backward_) end_call(open_call(layer, true), kNever);
      in_backward_.clear();
    }
    if (id == step_) trace_.step_ends.push_back(time_);
  }

  const BlockSource& source_of(const Block& block) {
    std::optional<BlockSource>& source = sources_[index_of(block.site)];
    if (!source) {
      const format::StackId stack = summary_.sites[index_of(block.site)].stack;
      source = block_source(summary_, sites_.stack(process_, stack));
    }
    return *source;
  }

  // Generated code knows a module by its place within the one that runs the code.
  uint32_t layer_within(uint32_t around, const capture::CompiledModule& module) {
    const auto [entry, is_new] = compiled_layers_.try_emplace({around, &module});
    if (!is_new) return entry->second;
    const LayerName outer = around != kNoLayer ? trace_.layers[around] : LayerName();
    const std::string start = outer.name.empty() ? "" : outer.name + ".";
    for (const std::string& prefix : {start + "_orig_mod.", start, std::string("_orig_mod.")}) {
      const auto found = numbers_.find({prefix + module.dotted_name, module.class_name});
      if (found != numbers_.end()) return entry->second = found->second;
    }
    return entry->second = number_of(
               {(outer.name == outer.type ? "" : start) + module.dotted_name, module.class_name});
  }

  // What a layer happened to allocate for the whole process is not the layer's.
  void settle(Block& block, State& state) {
    if (!block.in_pool && !state.is_segment && summary_.pools.contains(block.device)) {
      // What PyTorch gave back before it had a block in it.
      state.is_segment = sites_.maker(process_, block.site) == format::Maker::pytorch;
    }
    if (!block.in_pool) return;
    const BlockSource& source = source_of(block);
    block.is_workspace = source.is_workspace;
    if (source.compiled != nullptr && !state.is_labelled)
      block.layer = layer_within(block.layer, *source.compiled);
    if (source.gathers_weights) {
      // A layer's own parameters are its shard.
      block.type = MemoryType::parameters;
      block.layer = kNoLayer;
      return;
    }
    if (block.pass == Pass::outside || state.is_labelled || state.is_result) return;
    const std::vector<uint32_t>& ends = trace_.step_ends;
    const bool outlives_next_step =
        block.step + 1 < ends.size() && block.died >= ends[block.step + 1];
    const bool outlives_call = block.type != MemoryType::working;
    if (outlives_next_step || (outlives_call && block.is_workspace)) block.type = MemoryType::other;
  }

  const capture::Summary& summary_;
  const SiteTable& sites_;
  size_t process_;
  format::ScopeId step_;
  std::vector<uint32_t> scope_layers_;  // by ScopeId
  std::vector<bool> was_opened_ = std::vector<bool>(summary_.scopes.size());
  bool is_passed_over_[format::kMaxDevices] = {};
  bool names_blocks_[format::kMaxDevices] = {};

  Trace trace_;
  std::vector<State> states_;
  FlatMap<uint32_t> live_[2];  // the driver's, and the pools'
  std::vector<std::vector<uint32_t>> open_calls_;
  std::vector<uint32_t> in_backward_;  // layers whose backward calls may be open
  std::vector<std::optional<BlockSource>> sources_{summary_.sites.size()};
  std::map<LayerName, uint32_t> numbers_;
  std::map<std::pair<uint32_t, const capture::CompiledModule*>, uint32_t> compiled_layers_;
  std::optional<Event> origin_;
  uint64_t levels_[format::kMaxDevices] = {};
  uint64_t highest_[format::kMaxDevices] = {};
  uint32_t time_ = 0;
  uint32_t moving_ = kNever;
  bool is_retrying_ = false;
};

}  // namespace

Trace read_trace(const capture::Capture& capture, const SiteTable& sites, size_t process,
                 format::ScopeId step) {
  return TraceReader(capture, sites, process, step).pass_over_uncached_pools().read();
}

void read_trace_in_parts(const capture::Capture& capture, const SiteTable& sites, size_t process,
                         format::ScopeId step, const std::function<void(const Trace&)>& take) {
  const bool generates = !capture.processes[process].kv_caches.empty();
  take(TraceReader(capture, sites, process, step).read(generates ? take : nullptr));
}

}  // namespace gpumem::replay
