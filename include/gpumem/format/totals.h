// All that is known of a process after some number of its events. The shim applies each event
// as it happens and saves the totals now and then; the analyzer loads the saved totals and
// applies the events that came after. So the two agree however much of the log was dropped.
//
//   events | time | section | section | …        section = tag, block
//
// A reader skips sections that it does not know.
#pragma once

#include <cstdint>

#include "gpumem/base/vec.h"
#include "gpumem/format/accounts.h"
#include "gpumem/format/bytes.h"
#include "gpumem/format/early_block.h"
#include "gpumem/format/failure.h"
#include "gpumem/format/holding.h"
#include "gpumem/format/log.h"
#include "gpumem/format/scope_totals.h"
#include "gpumem/format/timeline.h"

namespace gpumem::format {

struct SiteTotals {
  Account account = 0;
  ScopeId untidy_scope = ScopeId::none;
  PeakHolding held;
  Holding torn_down;  // what the program left to a context's end
  Holding untidy;     // what tidy scopes left behind
};

class Totals {
 public:
  // A segment's opening has the levels only; a checkpoint has the history too.
  enum class Depth { levels, history };

  void start(uint64_t time) {
    time_ = time;
    timeline_.start(time);
  }

  // None without memory.
  SiteId add_site(Account account) {
    if (!sites_.push({account, {}, {}, {}, {}})) return SiteId::none;
    return static_cast<SiteId>(sites_.size());
  }
  bool add_scope() { return scopes_.add_scope(); }

  // Whether the site or scope that the event names has been added.
  bool can_apply(const Event& event) const {
    if (event.has_site()) return index_of(event.site) < sites_.size();
    return !event.has_scope() || scopes_.has(event.scope());
  }

  // False without memory.
  bool apply(const Event& event) {
    ++events_;
    time_ = event.time;
    if (event.type >= EventType::failure) return apply_rare(event);
    SiteTotals& site = sites_[index_of(event.site)];
    Counters& counters = counters_[site.account];
    const Holding change = change_of(event);
    if (event.type == EventType::allocation) {
      ++counters.allocations;
    } else {
      counters.frees -= change.count;
    }
    if (event.type == EventType::teardown || event.type == EventType::restore_teardown) {
      site.torn_down += -change;
    }
    const uint64_t before = counters.current;
    site.held.add(change, peaks_[site.account]);
    counters.current += change.bytes;
    if (counters.current > counters.peak) {
      counters.peak = counters.current;
      ++peaks_[site.account];
    }
    if (is_device(site.account)) early_blocks_[site.account].note(event, counters);
    return timeline_.note(site.account, event.time, before, counters.current) &&
           scopes_.note(site.account, counters.current);
  }

  // For the end of a process's history.
  bool cut_open_scopes() { return scopes_.cut_open_calls(); }

  uint64_t events() const { return events_; }
  uint64_t time() const { return time_; }
  const Counters& counters(Account account) const { return counters_[account]; }
  const SiteTotals& site(SiteId site) const { return sites_[index_of(site)]; }
  const Vec<SiteTotals>& sites() const { return sites_; }
  const Timeline& timeline() const { return timeline_; }
  const ScopeTotals& scopes() const { return scopes_; }
  const EarlyBlock& early_block(Account device) const { return early_blocks_[device]; }
  const Holding& at_peak(const SiteTotals& site) const {
    return site.held.at_peak(peaks_[site.account]);
  }
  const Failure& first_failure() const { return failures_[0]; }
  const Failure& last_failure() const { return failures_[failures_[1].number != 0 ? 1 : 0]; }

  // Of one counter, over the driver's accounts.
  uint64_t sum(uint64_t Counters::* counter) const {
    uint64_t total = 0;
    for (Account account = 0; account < kDriverAccounts; ++account) {
      total += counters_[account].*counter;
    }
    return total;
  }

  Encoder encode(Depth depth) const {
    Encoder out;
    out.number(events_).number(time_);
    const auto section = [&](Section tag, auto write) {
      Encoder body;
      write(body);
      out.number(tag).block(body);
    };
    section(kCounters, [&](Encoder& body) { encode_counters(body); });
    section(kSites, [&](Encoder& body) { encode_sites(body); });
    if (depth == Depth::levels) return out;
    section(kTimeline, [&](Encoder& body) { timeline_.encode(body); });
    section(kSiteHistory, [&](Encoder& body) { encode_site_history(body); });
    section(kFailures, [&](Encoder& body) {
      for (const Failure& failure : failures_) failure.encode(body);
    });
    section(kScopes, [&](Encoder& body) { scopes_.encode(body); });
    section(kEarlyBlocks, [&](Encoder& body) { encode_early_blocks(body); });
    return out;
  }

  // Into totals that have all their sites and scopes, and no events yet. False if the bytes make no
  // sense.
  bool decode(Bytes bytes) {
    Decoder in(bytes);
    events_ = in.number();
    start(in.number());
    while (in.remaining() > 0) {
      const uint64_t tag = in.number();
      Decoder body(in.block());
      if (tag == kCounters) decode_counters(body);
      if (tag == kSites) decode_sites(body);
      if (tag == kTimeline) timeline_.decode(body);
      if (tag == kSiteHistory) decode_site_history(body);
      if (tag == kFailures) {
        for (Failure& failure : failures_) failure.decode(body, sites_.size());
      }
      if (tag == kScopes) scopes_.decode(body);
      if (tag == kEarlyBlocks) decode_early_blocks(body);
      if (!body.ok()) return false;
    }
    return in.ok();
  }

 private:
  enum Section : uint8_t {
    kCounters = 1,
    kSites = 2,
    kTimeline = 3,
    kSiteHistory = 4,
    kFailures = 5,
    kScopes = 6,
    kEarlyBlocks = 7
  };

  [[gnu::noinline]] bool apply_rare(const Event& event) {
    if (event.type == EventType::scope_open) return scopes_.open(event.scope(), events_);
    if (event.type == EventType::scope_close) return scopes_.close(events_ - event.size);
    if (!event.has_site()) return true;
    SiteTotals& site = sites_[index_of(event.site)];
    if (event.type == EventType::failure) return note_failure(event, site.account);
    site.held.add(change_of(event), peaks_[site.account]);
    if (event.type == EventType::untidy) {
      site.untidy += {event.size, 1};
      site.untidy_scope = static_cast<ScopeId>(event.address);
    }
    return true;
  }

  bool note_failure(const Event& event, Account account) {
    ++counters_[account].failures;
    Failure& failure = failures_[failures_[0].number != 0 ? 1 : 0];
    failure = {sum(&Counters::failures),
               event.site,
               event.time,
               event.size,
               counters_[account].allocations,
               sum(&Counters::allocations),
               {}};
    for (uint32_t index = 0; index < sites_.size(); ++index) {
      const Holding& now = sites_[index].held.now();
      if (device_of(sites_[index].account) != account || now.empty()) continue;
      if (!failure.holders.push({SiteId{index + 1}, now})) return false;
    }
    return true;
  }

  void encode_counters(Encoder& out) const {
    for (Account account = 0; account < kAccounts; ++account) {
      const Counters& counters = counters_[account];
      if (counters.allocations == 0 && counters.failures == 0) continue;
      out.number(account).number(counters.current).number(counters.peak);
      out.number(counters.allocations).number(counters.frees).number(counters.failures);
    }
  }

  void decode_counters(Decoder& in) {
    while (in.remaining() > 0) {
      Counters& counters = counters_[in.below(kAccounts)];
      counters = {in.number(), in.number(), in.number(), in.number(), in.number()};
    }
  }

  void encode_sites(Encoder& out) const {
    for (size_t index = 0; index < sites_.size(); ++index) {
      const Holding& now = sites_[index].held.now();
      if (!now.empty()) out.number(index).number(now.bytes).number(now.count);
    }
  }

  void decode_sites(Decoder& in) {
    while (in.remaining() > 0) {
      const uint32_t index = in.below(sites_.size());
      if (in.ok()) sites_[index].held.restore_now({in.number(), in.number()});
    }
  }

  void encode_site_history(Encoder& out) const {
    for (size_t index = 0; index < sites_.size(); ++index) {
      const SiteTotals& site = sites_[index];
      if (at_peak(site).empty() && site.torn_down.empty() && site.untidy.empty()) continue;
      out.number(index).number(static_cast<uint32_t>(site.untidy_scope));
      for (const Holding& holding : {at_peak(site), site.torn_down, site.untidy}) {
        out.number(holding.bytes).number(holding.count);
      }
    }
  }

  void decode_site_history(Decoder& in) {
    while (in.remaining() > 0) {
      const uint32_t index = in.below(sites_.size());
      if (!in.ok()) return;
      SiteTotals& site = sites_[index];
      site.untidy_scope = ScopeId{in.below(UINT32_MAX)};
      site.held.restore_at_peak({in.number(), in.number()});
      site.torn_down = {in.number(), in.number()};
      site.untidy = {in.number(), in.number()};
    }
  }

  void encode_early_blocks(Encoder& out) const {
    for (Account device = 0; device < kMaxDevices; ++device) {
      const EarlyBlock& block = early_blocks_[device];
      if (block.size == 0) continue;
      out.number(device).number(block.size).number(block.number).number(block.held_before);
      out.number(index_of(block.site)).number(static_cast<uint8_t>(block.fate));
    }
  }

  void decode_early_blocks(Decoder& in) {
    while (in.remaining() > 0) {
      EarlyBlock& block = early_blocks_[in.below(kMaxDevices)];
      block = {in.number(), in.number(), in.number(), SiteId{in.below(sites_.size()) + 1},
               static_cast<EarlyBlock::Fate>(in.below(3))};
    }
  }

  uint64_t events_ = 0;
  uint64_t time_ = 0;
  Counters counters_[kAccounts];
  Vec<SiteTotals> sites_;
  uint64_t peaks_[kAccounts] = {};  // how often each has had a new one
  Timeline timeline_;
  ScopeTotals scopes_;
  EarlyBlock early_blocks_[kMaxDevices];
  Failure failures_[2];  // the first, and the last of the others
};

}  // namespace gpumem::format
