// Buffers that a program allocates by itself, in the patterns that DrGPUM (ASPLOS 2023) names.
#include <fmt/format.h>

#include "analyzer/advice/proposal.h"
#include "analyzer/base/strings.h"
#include "analyzer/report/frames.h"

namespace gpumem::advice {
namespace {

constexpr const char* kDoubt =
    " That is unsafe if a kernel or a library reaches it through a pointer that is stored on the "
    "device, which gpumem cannot see.";

// A use, or a launch that may be one.
struct Touch {
  Time begin;
  Time end;
  const Work* work;
};

class Buffers {
 public:
  Buffers(const Story& story, Time peak, Proposals& proposals)
      : story_(story), peak_(peak), proposals_(proposals) {}

  void propose() {
    std::map<replay::Group, std::vector<uint32_t>> by_site;
    for (uint32_t index = 0; index < story_.blocks.size(); ++index) {
      const Block& block = story_.blocks[index];
      if (story_.counts(block) && !block.has_escaped && is_linear(block))
        by_site[story_.run.sites.group(story_.part.process, block.site)].push_back(index);
    }
    for (const auto& [group, blocks] : by_site) {
      if (is_programs(story_.blocks[blocks[0]]) && !propose_reusing(blocks)) propose_moving(blocks);
    }
  }

 private:
  // Others, such as arrays, are not used through their addresses.
  bool is_linear(const Block& block) const {
    using format::Kind;
    const Kind kind = story_.summary.sites[index_of(block.site)].kind;
    return kind == Kind::plain || kind == Kind::pitched || kind == Kind::pool ||
           kind == Kind::pool_block;
  }

  // Only then is the allocation the user's to move.
  bool is_programs(const Block& block) const {
    const report::Stack& stack = story_.stack(block);
    const format::Maker maker = story_.run.sites.maker(story_.part.process, block.site);
    if (!report::has_own_frames(stack) || (maker != format::Maker::none && !has_no_cache(maker)))
      return false;
    const std::string library = stack[0].library.value_or("");
    for (const char* start : {"libcu", "libnv", "libnccl", "libnpp", "libgpumem-"}) {
      if (library.starts_with(start)) return false;
    }
    const report::Frame own = report::telling_frames(stack).front();
    return own.line || own.library.value_or("").find(".so") == std::string::npos;
  }

  // In order of time. Of the blind launches between two uses, only the first and the last.
  std::vector<Touch> touches(const Block& block) const {
    std::vector<Touch> all;
    const std::vector<Time>& blind = story_.blind_launches;
    const auto add_blind = [&](Time from, Time until) {
      const Time last = story_.last_blind_launch(from, until);
      if (last == 0) return;
      all.push_back({*std::ranges::upper_bound(blind, from), last, &story_.work_at(last)});
    };
    for (const Use& use : block.uses) {
      const Work& work = story_.works[use.index];
      add_blind(all.empty() ? block.born : all.back().end, work.begin);
      all.push_back({work.begin, work.end, &work});
    }
    add_blind(all.empty() ? block.born : all.back().end, block.died);
    return all;
  }

  bool has_had_all_uses(const Block& block) const {
    return !story_.is_unfinished || block.died != kForever;
  }

  std::string subject(uint32_t index) const {
    const Block& block = story_.blocks[index];
    const report::Stack frames = report::telling_frames(story_.stack(block));
    // The first frame is often only a wrapper.
    const bool has_caller = frames.size() > 1 && frames[1].line;
    return fmt::format("{} that is allocated at {}{}", human_size(block.size),
                       place_text(frames[0]),
                       has_caller ? fmt::format(" (from {})", place_text(frames[1])) : "");
  }

  std::string place(uint32_t block, const Touch& touch) const {
    return place_text(story_.stack(*touch.work), story_.stack(story_.blocks[block]));
  }

  // Blocks of one size that overlap, though each is done with before the next is first used.
  bool propose_reusing(const std::vector<uint32_t>& blocks) {
    constexpr size_t kFewest = 3;
    if (blocks.size() < kFewest || most_at_once(story_, blocks) < 2) return false;
    Time last_use = 0;
    Time end = 0;
    Edit edit;
    for (const uint32_t index : blocks) {
      const Block& block = story_.blocks[index];
      const std::vector<Touch> own = touches(block);
      if (own.empty() || block.born < last_use || block.size != story_.blocks[blocks[0]].size ||
          !has_had_all_uses(block))
        return false;
      last_use = own.back().end;
      end = std::max(end, block.died);
      edit.changes[index].scale = 0;
    }
    edit.additions.push_back({blocks[0], story_.blocks[blocks[0]].born, end});
    proposals_.push_back(
        {"allocated_every_step", Cost::none,
         fmt::format(
             "The {} is allocated again in each of {} steps, with no use seen of the earlier "
             "ones. Allocate it once, before the loop.{}",
             subject(blocks[0]), grouped(blocks.size()), kDoubt),
         blocks[0], std::move(edit)});
    return true;
  }

  struct Pattern {
    Edit edit;
    uint32_t block = kNone;  // one that is alive at the peak, if any is
    std::string words;
  };

  void describe(Pattern& pattern, uint32_t block, auto words) const {
    if (pattern.block != kNone && (story_.blocks[pattern.block].is_alive_at(peak_) ||
                                   !story_.blocks[block].is_alive_at(peak_)))
      return;
    pattern.block = block;
    pattern.words = words();
  }

  void propose_moving(const std::vector<uint32_t>& blocks) {
    Pattern unused, early, late, idle;
    for (const uint32_t index : blocks) {
      const Block& block = story_.blocks[index];
      const std::vector<Touch> own = touches(block);
      if (own.empty()) {
        if (!has_had_all_uses(block)) continue;
        unused.edit.changes[index].scale = 0;
        describe(unused, index, [] { return std::string("has no use seen. Do not allocate it."); });
        continue;
      }
      early.edit.changes[index].born = own.front().begin - 1;
      describe(early, index, [&] {
        return fmt::format("has no use seen before {}. Allocate it there.",
                           place(index, own.front()));
      });
      if (has_had_all_uses(block) && late.edit.end_at(story_, index, own.back().end + 1)) {
        describe(late, index, [&] {
          return fmt::format("has no use seen after {}. Free it there.", place(index, own.back()));
        });
      }
      const auto next = std::ranges::upper_bound(own, peak_, {}, &Touch::begin);
      if (next == own.begin() || next == own.end() || next[-1].end > peak_) continue;
      set_aside(idle.edit, index, own, next[-1]);
      describe(idle, index, [&] {
        const std::string from = place(index, next[-1]);
        const std::string until = place(index, *next);
        return fmt::format(
            "has no use seen from {} until {}, across the peak. Copy it to the host "
            "and free it meanwhile.",
            from, until == from ? "that runs again" : until);
      });
    }
    add("never_used", Cost::none, unused);
    add("allocated_early", Cost::none, early);
    add("freed_late", Cost::none, late);
    add("idle_across_peak", Cost::time, idle);
  }

  // In a loop the change is made at each pass of that place.
  void set_aside(Edit& edit, uint32_t index, const std::vector<Touch>& own,
                 const Touch& before) const {
    for (size_t at = 1; at < own.size(); ++at) {
      if (own[at - 1].work->stack != before.work->stack) continue;
      if (edit.changes.contains(index)) edit.additions.back().died = own[at - 1].end + 1;
      edit.end_at(story_, index, own[at - 1].end + 1);
      edit.additions.push_back({index, own[at].begin - 1, story_.blocks[index].died});
    }
  }

  void add(const char* kind, Cost cost, Pattern& pattern) {
    if (pattern.edit.empty()) return;
    proposals_.push_back({kind, cost,
                          fmt::format("The {} {}{}", subject(pattern.block), pattern.words, kDoubt),
                          pattern.block, std::move(pattern.edit)});
  }

  const Story& story_;
  Time peak_;
  Proposals& proposals_;
};

}  // namespace

void propose_for_buffers(const Story& story, Time peak, Proposals& proposals) {
  Buffers(story, peak, proposals).propose();
}

}  // namespace gpumem::advice
