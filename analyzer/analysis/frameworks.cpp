#include "analyzer/analysis/frameworks.h"

#include <fmt/format.h>

#include "analyzer/analysis/out_of_memory.h"
#include "analyzer/base/strings.h"
#include "analyzer/frameworks/framework.h"
#include "analyzer/render/site_text.h"

namespace gpumem::analysis {
namespace {

void add_unseen_pools(const replay::Run& run, size_t process, const report::Report& report,
                      std::set<report::Finding>& findings) {
  const capture::Summary& summary = run.process(process);
  for (uint32_t index = 0; index < summary.sites.size(); ++index) {
    const capture::SiteRecord& site = summary.sites[index];
    const frameworks::Framework* framework =
        frameworks::find(run.sites.maker(process, format::SiteId{index + 1}));
    if (framework == nullptr || !framework->has_pool || !format::is_device(site.account) ||
        run.counters({process, site.account}).allocations == 0 ||
        summary.pools_on(site.account).contains(framework->pool))
      continue;
    // The program may report such a pool's blocks itself, and an older capture names only one pool.
    const bool has_blocks =
        run.counters({process, format::in_use_of(site.account)}).allocations > 0;
    if (has_blocks &&
        (!site.maker || summary.pools_on(site.account).contains(format::Pool::custom)))
      continue;
    const report::Device& device = report.devices[run.map.index(process, site.account)];
    findings.insert(
        {FindingKind::pool_unseen,
         fmt::format(
             "gpumem cannot see into {}'s pool{}. So in_use {}, and the peak has all that "
             "it took from the driver",
             framework->title,
             framework->why_unseen != nullptr ? fmt::format(": {}", framework->why_unseen) : "",
             device.detail && device.detail->in_use ? "leaves it out" : "is not known")});
  }
  for (const auto& [device, record] : summary.devices) {
    for (const frameworks::Framework& framework : frameworks::all()) {
      if (!framework.can_bypass_pool || !summary.pools_on(device).contains(framework.pool) ||
          !run.pools.has_bypassed(process, device, framework.maker))
        continue;
      findings.insert({FindingKind::pool_unseen,
                       fmt::format("{} also took memory from the driver without its pool. So "
                                   "in_use leaves that out, and the peak has it",
                                   framework.title)});
    }
    const format::Account pool = format::in_use_of(device);
    // A newer capture has bounds for this.
    if (!summary.has_pool_totals(pool) || !summary.has_site(pool, format::Kind::pool_block) ||
        summary.sites[0].maker)
      continue;
    findings.insert({FindingKind::pool_unseen,
                     "JAX gives only its totals, and shares a device with another pool; the peak "
                     "of their sum may be higher than in_use says"});
  }
}

// PyTorch keeps a handle for each thread that has needed one, and never destroys any. cuDNN's
// function calls one of the same name in another of its libraries.
bool is_pytorchs_handle(const report::Stack& stack) {
  const auto creation = std::find_if(stack.rbegin(), stack.rend(), [](const report::Frame& frame) {
    return frame.function == "cublasCreate_v2" || frame.function == "cublasLtCreate" ||
           frame.function == "cudnnCreate";
  });
  return creation != stack.rend() && creation != stack.rbegin() &&
         creation[-1].library == "libtorch_cuda.so";
}

}  // namespace

bool is_frameworks_cache(const replay::Run& run, size_t process, format::SiteId site) {
  const capture::Summary& summary = run.process(process);
  const capture::SiteRecord& record = summary.sites[index_of(site)];
  if (record.maker) return record.role == format::Role::kept && record.maker != format::Maker::none;
  if (format::is_in_use(record.account)) return false;
  if (is_pytorchs_handle(run.sites.stack(process, record.stack))) return true;
  const std::optional<std::string> library = run.sites.library(run.sites.group(process, site));
  if (record.account == format::kManaged) return library && library->starts_with("libbitsandbytes");
  if (record.account != format::kPinned) return false;
  return library ? library == "libtorch_cuda.so" || library->starts_with("libtensorflow")
                 : !summary.pools.empty();
}

void add_pool_findings(const replay::Run& run, report::Report& report) {
  std::set<report::Finding> findings;
  for (size_t process = 0; process < run.endings.size(); ++process) {
    const capture::Summary& summary = run.process(process);
    add_unseen_pools(run, process, report, findings);
    const std::vector<capture::PoolFailure> refusals = summary.refusals();
    for (const capture::PoolFailure& refusal : refusals) {
      const bool is_at_an_end = &refusal == refusals.data() || &refusal == &refusals.back();
      if (!is_at_an_end || has_holders(run, process, refusal)) continue;
      const report::Stack& stack = run.sites.stack(process, refusal.stack);
      findings.insert(
          {FindingKind::pool_refused,
           fmt::format("a pool refused {} without asking the driver{}; who held it then "
                       "was dropped from the capture",
                       human_size(refusal.size),
                       stack.empty() ? "" : ", in " + render::headline(stack)),
           stack});
    }
  }
  std::ranges::copy(findings, std::back_inserter(report.findings));
}

}  // namespace gpumem::analysis
