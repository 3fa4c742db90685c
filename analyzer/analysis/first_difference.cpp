#include "analyzer/analysis/first_difference.h"

#include <fmt/format.h>

#include "analyzer/base/strings.h"
#include "analyzer/render/site_text.h"
#include "analyzer/report/vendor.h"

namespace gpumem::analysis {
namespace {

// The one of the lowest rank.
std::optional<size_t> first_user(const replay::Run& run) {
  std::optional<size_t> first;
  for (size_t index = 0; index < run.endings.size(); ++index) {
    if (run.totals(index).sum(&format::Counters::allocations) == 0) continue;
    if (!first || run.process(index).rank < run.process(*first).rank) first = index;
  }
  return first;
}

// What the program itself asks of a device: a pool's blocks, and not the pool's segments.
class Requests {
 public:
  Requests(const replay::Run& run, size_t process)
      : run_(run), process_(process), log_(run.process(process)) {
    const auto& sites = run.process(process).sites;
    for (uint32_t number = 1; number <= sites.size(); ++number) {
      const capture::SiteRecord& record = sites[number - 1];
      const bool is_block = format::is_in_use(record.account);
      const bool is_plain = format::is_device(record.account) &&
                            !run.process(process).has_frameworks_pool(record.account);
      counts_.push_back((is_block || is_plain) &&
                        report::vendor_library(site(format::SiteId{number}, 0)) == nullptr);
    }
  }

  // Whether there was another.
  bool advance() {
    for (; log_.step() != capture::ProcessLog::Step::end; log_.advance()) {
      if (log_.step() != capture::ProcessLog::Step::event) continue;
      const format::Event& event = log_.event();
      if (event.type != format::EventType::allocation || !counts_[index_of(event.site)]) continue;
      site_ = event.site;
      size_ = event.size;
      log_.advance();
      return true;
    }
    return false;
  }

  uint64_t size() const { return size_; }
  std::string place() const { return render::one_line(site(site_, size_)); }

 private:
  report::Site site(format::SiteId id, uint64_t size) const {
    return run_.sites.site(run_.sites.group(process_, id), {size, 1});
  }

  const replay::Run& run_;
  size_t process_;
  capture::ProcessLog log_;
  std::vector<bool> counts_;  // by site
  format::SiteId site_{};
  uint64_t size_ = 0;
};

}  // namespace

std::string first_difference(const replay::Run& simulated, const replay::Run& real) {
  const std::optional<size_t> ours = first_user(simulated);
  const std::optional<size_t> theirs = first_user(real);
  if (!ours || !theirs) return "One of the runs allocated nothing.";
  if (simulated.is_thinned(*ours) || real.is_thinned(*theirs))
    return "The first difference is not known, since a capture's first events were dropped.";
  Requests on_simulator(simulated, *ours);
  Requests on_gpu(real, *theirs);
  for (uint64_t count = 0;; ++count) {
    const bool has_ours = on_simulator.advance();
    const bool has_theirs = on_gpu.advance();
    if (has_ours && has_theirs && on_simulator.size() == on_gpu.size()) continue;
    const std::string agreed = counted(count, "request", "requests");
    if (!has_ours && !has_theirs)
      return fmt::format("The program makes the same {} in both runs.", agreed);
    const auto [our_size, their_size] = both_sizes(on_simulator.size(), on_gpu.size());
    const auto asks = [](bool has_more, const std::string& size, const Requests& requests) {
      return has_more ? fmt::format("gets {} in {}", size, requests.place()) : "gets no more";
    };
    return fmt::format(
        "The runs part after {}: on the simulator the program {}, and on the GPU it {}.", agreed,
        asks(has_ours, our_size, on_simulator), asks(has_theirs, their_size, on_gpu));
  }
}

}  // namespace gpumem::analysis
