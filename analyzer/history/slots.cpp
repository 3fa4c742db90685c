#include "analyzer/history/slots.h"

#include "analyzer/replay/layer_figures.h"
#include "analyzer/report/layer_names.h"

namespace gpumem::history {
namespace {

using format::EventType;
using format::MemoryType;

constexpr size_t kMostSitesApart = 2000;

// After the memory types come those of format::Kind, and then two more.
constexpr const char* kKindNames[] = {"plain allocations",
                                      "pitched allocations",
                                      "stream-ordered pools",
                                      "virtual memory",
                                      "arrays",
                                      "graphs' allocations",
                                      "managed memory",
                                      "pinned memory",
                                      "imported memory",
                                      "blocks of a pool",
                                      "blocks of a pool",
                                      "segments of a pool",
                                      "type not known"};
constexpr Category kUnknownType{format::kMemoryTypes + std::size(kKindNames) - 1};
constexpr Category kSegments{format::kMemoryTypes + std::size(kKindNames) - 2};

Category category_of(const capture::SiteRecord& site) {
  if (site.role == format::Role::pool_segment) return kSegments;
  if (site.kind > format::Kind::pool_total) return kUnknownType;
  return static_cast<Category>(format::kMemoryTypes + static_cast<uint8_t>(site.kind));
}

}  // namespace

std::string category_name(Category category) {
  const auto number = static_cast<size_t>(category);
  return number < format::kMemoryTypes ? report::type_words(number)
                                       : kKindNames[number - format::kMemoryTypes];
}

SlotTable::SlotTable(const replay::Run& run, size_t index) {
  std::vector<std::pair<uint64_t, replay::Group>> order;
  for (const auto& [group, holding] : run.holders.highest(index))
    order.emplace_back(holding.bytes, group);
  std::ranges::sort(order, std::greater());
  order.resize(std::min(order.size(), kMostSitesApart));
  for (const auto& [bytes, group] : order) largest_.insert(group);
  largest_.insert(replay::SiteTable::kUnknown);
}

uint32_t SlotTable::number(Slot slot) {
  if (!largest_.contains(slot.group)) slot = {kSmallerSites, slot.process, slot.category};
  const auto [entry, is_new] = numbers_.try_emplace(slot, slots_.size());
  if (is_new) slots_.push_back(slot);
  return entry->second;
}

ProcessSlots::ProcessSlots(const replay::Run& run, size_t process, std::vector<SlotTable>& tables,
                           std::vector<Track>& tracks)
    : run_(run), process_(process), tables_(tables), tracks_(tracks), accounts_(format::kAccounts) {
  read_types();
  for (const capture::SiteRecord& site : run.process(process).sites) {
    const bool has_types = !accounts_[site.account].blocks.empty();
    plain_slots_.push_back(slot_of(static_cast<format::SiteId>(plain_slots_.size() + 1),
                                   has_types ? kUnknownType : category_of(site)));
  }
}

// Gives the number in `layers_` of each of the trace's layers.
std::vector<uint32_t> ProcessSlots::fold_layers(const replay::Trace& trace) {
  constexpr size_t kMostApart = 1000;
  std::vector<uint32_t> numbers(trace.layers.size());
  std::map<std::pair<std::string, std::string>, std::vector<size_t>> families;
  for (size_t layer = 0; layer < numbers.size() && !run_.process(process_).layers.empty(); ++layer)
    families[{report::layer_family(trace.layers[layer].name), trace.layers[layer].type}].push_back(
        layer);
  for (const auto& [family, layers] : families) {
    std::vector<std::string> names;
    for (const size_t layer : layers) names.push_back(trace.layers[layer].name);
    const std::string name = report::folded_name(names);
    const size_t number = std::ranges::find(layers_, name) - layers_.begin();
    if (number == kMostApart) continue;
    if (number == layers_.size()) layers_.push_back(name);
    for (const size_t layer : layers) numbers[layer] = number;
  }
  return numbers;
}

void ProcessSlots::read_types() {
  const capture::Summary& summary = run_.process(process_);
  if (!run_.has_trace(process_)) return;
  run_.read_trace_in_parts(process_, [&](const replay::Trace& trace) {
    const std::vector<uint32_t> layers = fold_layers(trace);
    for (const auto& [device, record] : summary.devices) {
      for (const replay::Block& block : replay::blocks_on(trace, device)) {
        if (!trace.period.has(block.born)) continue;
        const uint64_t slack = std::min<uint64_t>(block.size - block.own_size(), UINT32_MAX);
        accounts_[block.in_pool ? format::in_use_of(device) : device].blocks.push_back(
            {block.site, block.type, static_cast<uint32_t>(slack),
             block.layer != replay::kNoLayer ? layers[block.layer] : 0});
      }
    }
  });
  for (Account& account : accounts_) {
    if (std::ranges::none_of(account.blocks, report::is_telling, &TypedBlock::type))
      account.blocks = {};
  }
}

uint32_t ProcessSlots::slot_of(format::SiteId site, Category category, uint32_t layer) {
  const auto [slot, is_new] =
      slots_.emplace(uint64_t{index_of(site)} << 32 | layer << 8 | static_cast<uint8_t>(category));
  if (slot == nullptr) throw std::bad_alloc();
  if (is_new) {
    const format::Account account = run_.process(process_).sites[index_of(site)].account;
    *slot = tables_[run_.map.index(process_, account)].number(
        {run_.sites.group(process_, site), process_, category, layers_[layer]});
  }
  return *slot;
}

void ProcessSlots::add(format::Account account, uint32_t slot, const format::Holding& change) {
  std::vector<format::Holding>& held = accounts_[account].held;
  if (slot >= held.size()) held.resize(slot + 1);
  held[slot] += change;
  track(account).add(slot, change);
}

// False for a block that the trace does not have.
bool ProcessSlots::add_typed(format::Account number, const format::Event& event) {
  Account& account = accounts_[number];
  const format::Holding change = change_of(event);
  const bool moves = event.type == EventType::move_in || event.type == EventType::move_out;
  if (change.count == 1 && !moves) {
    if (account.born == account.blocks.size() || account.blocks[account.born].site != event.site)
      return false;
    account.live.set(event.address, account.blocks[account.born++]);
  }
  const TypedBlock* block = account.live.find(event.address);
  if (block == nullptr) return false;
  const uint64_t slack = change.count * block->slack;
  add(number, slot_of(event.site, static_cast<Category>(block->type), block->layer),
      {change.bytes - slack, change.count});
  if (slack != 0)
    add(number, slot_of(event.site, static_cast<Category>(MemoryType::other), block->layer),
        {slack, 0});
  if (change.count != 1 && !moves) account.live.erase(block);
  return true;
}

void ProcessSlots::on_event(const format::Event& event, uint64_t time) {
  const format::Holding change = change_of(event);
  if (change.empty()) return;
  const format::Account account = run_.process(process_).sites[index_of(event.site)].account;
  if (accounts_[account].blocks.empty() || !add_typed(account, event))
    add(account, plain_slots_[index_of(event.site)], change);
  if (event.type != EventType::move_out) track(account).settle(time);
}

void ProcessSlots::empty(format::Account account) {
  for (uint32_t slot = 0; slot < accounts_[account].held.size(); ++slot) {
    if (const format::Holding held = accounts_[account].held[slot]; !held.empty())
      add(account, slot, -held);
  }
}

// The highest of the stretch, as the peak has it.
void ProcessSlots::on_coarse(const capture::CoarseLevel& level, uint64_t time) {
  const size_t index = run_.map.index(process_, level.account);
  if (index == replay::DeviceMap::kUnused) return;
  empty(level.account);
  add(level.account, tables_[index].number({replay::SiteTable::kUnknown, process_, kUnknownType}),
      {level.range.high, 0});
  track(level.account).settle(time);
}

void ProcessSlots::on_opening(const format::Totals& opening, uint64_t time) {
  // In a whole log, the events have led to just these totals.
  if (std::exchange(has_opened_, true) && run_.replay.log(process_).problems().empty()) return;
  for (format::Account account = 0; account < format::kAccounts; ++account) {
    if (accounts_[account].held.empty() && opening.counters(account).current == 0) continue;
    if (run_.map.index(process_, account) == replay::DeviceMap::kUnused) continue;
    empty(account);
    accounts_[account].blocks.clear();
    for (size_t index = 0; index < plain_slots_.size(); ++index) {
      const format::SiteTotals& site = opening.sites()[index];
      if (site.account == account && !site.held.now().empty())
        add(account, plain_slots_[index], site.held.now());
    }
    track(account).settle(time);
  }
}

void ProcessSlots::on_end(uint64_t time) {
  for (format::Account account = 0; account < format::kAccounts; ++account) {
    if (accounts_[account].held.empty()) continue;
    empty(account);
    track(account).settle(time);
  }
}

}  // namespace gpumem::history
