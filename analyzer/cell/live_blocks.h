// The blocks that a process holds, each with the events that would bring it back as it is.
#pragma once

#include <unordered_map>

#include "analyzer/capture/process_log.h"

namespace gpumem::cell {

class LiveBlocks {
 public:
  explicit LiveBlocks(const capture::Summary& process)
      : process_(process), held_(process.sites.size()) {}

  void on_opening(const format::Totals& opening);
  void on_event(const capture::NumberedEvent& event);

  // Events that take a process from nothing to what this one holds, and never above that.
  std::vector<format::Event> rebirths() const;

  // By site: the live blocks that came after that many of the process's events, less those that
  // the program has since said to keep or a pool has taken for a segment.
  std::vector<format::Holding> born_after(uint64_t events) const;

 private:
  struct Block {
    capture::NumberedEvent birth;
    format::SiteId site;  // now
    std::optional<format::Event> origin = {};
    std::optional<uint64_t> moved_to = {};
    std::vector<format::Event> notes = {};  // its labels and its shape
  };
  using Blocks = std::unordered_map<uint64_t, Block>;

  void change(const capture::NumberedEvent& event, Blocks& blocks);
  void add_note(const format::Event& event, Blocks& blocks);

  const capture::Summary& process_;
  std::vector<format::Holding> held_;      // by site; it includes blocks whose events were dropped
  std::map<format::Kind, Blocks> blocks_;  // handles, arrays and addresses are numbered apart
  std::optional<format::Event> origin_;
  Blocks::node_type last_freed_;  // the driver may yet refuse that
  uint64_t moving_ = 0;
};

}  // namespace gpumem::cell
