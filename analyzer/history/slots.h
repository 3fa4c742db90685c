// The parts that an account's bytes are told apart by: site, process and type.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analyzer/history/track.h"
#include "analyzer/replay/run.h"

namespace gpumem::history {

// Stands for the sites that never held enough to be told apart.
inline constexpr replay::Group kSmallerSites = UINT32_MAX;

// A memory type where the program has layers or labels, else the family of the call.
enum class Category : uint8_t {};
std::string category_name(Category category);

struct Slot {
  replay::Group group;
  size_t process;
  Category category;
  std::string layer = {};  // of PyTorch's, with those that repeat as one

  auto operator<=>(const Slot&) const = default;
};

// Of one of the run's accounts.
class SlotTable {
 public:
  SlotTable(const replay::Run& run, size_t index);

  uint32_t number(Slot slot);
  const std::vector<Slot>& slots() const { return slots_; }

 private:
  std::set<replay::Group> largest_;
  std::map<Slot, uint32_t> numbers_;
  std::vector<Slot> slots_;
};

// What one process holds in each slot. It turns the process's events into changes of tracks.
class ProcessSlots {
 public:
  // Both by DeviceMap's index.
  ProcessSlots(const replay::Run& run, size_t process, std::vector<SlotTable>& tables,
               std::vector<Track>& tracks);

  void on_event(const format::Event& event, uint64_t time);
  void on_coarse(const capture::CoarseLevel& level, uint64_t time);
  void on_opening(const format::Totals& opening, uint64_t time);
  void on_end(uint64_t time);

 private:
  struct TypedBlock {
    format::SiteId site;
    format::MemoryType type;
    uint32_t slack;  // the pool's, which is of no layer's type
    uint32_t layer;  // in `layers_`
  };
  struct Account {
    std::vector<TypedBlock> blocks;  // by birth, as far as they are known; none without types
    size_t born = 0;
    FlatMap<TypedBlock> live;
    std::vector<format::Holding> held;  // by slot
  };

  void read_types();
  uint32_t slot_of(format::SiteId site, Category category, uint32_t layer = 0);
  std::vector<uint32_t> fold_layers(const replay::Trace& trace);
  void add(format::Account account, uint32_t slot, const format::Holding& change);
  bool add_typed(format::Account account, const format::Event& event);
  void empty(format::Account account);
  Track& track(format::Account account) { return tracks_[run_.map.index(process_, account)]; }

  const replay::Run& run_;
  size_t process_;
  std::vector<SlotTable>& tables_;
  std::vector<Track>& tracks_;
  std::vector<Account> accounts_;
  std::vector<uint32_t> plain_slots_;  // by site, for a block of no known type
  FlatMap<uint32_t> slots_;            // by site, layer and category
  std::vector<std::string> layers_{""};
  bool has_opened_ = false;
};

}  // namespace gpumem::history
