#include "analyzer/analysis/frameworks.h"

#include <fmt/format.h>

#include "analyzer/base/strings.h"
#include "analyzer/report/site_text.h"

namespace gpumem::analysis {
namespace {

constexpr size_t kReadBacksListed = 12;

// By the start of the name of a library that is in the allocation's stack.
constexpr std::pair<const char*, const char*> kUnseenPools[] = {{"libtensorflow", "TensorFlow"},
                                                                {"librmm", "RMM"},
                                                                {"libonnxruntime", "ONNX Runtime"},
                                                                {"libpaddle", "PaddlePaddle"}};

std::optional<std::string> why_pool_is_unseen(const report::Stack& stack) {
  for (const report::Frame& frame : stack) {
    const std::string library = frame.library.value_or("");
    if (library.starts_with("libc10_cuda")) {
      return "PyTorch reported no blocks, as with backend:cudaMallocAsync or with caching off, so "
             "in_use is not known; each tensor is then a driver allocation, and in the peak";
    }
    if (library.starts_with("xla_cuda_plugin")) {
      return "JAX told nothing of a pool, so in_use is not known: XLA_PYTHON_CLIENT_ALLOCATOR has "
             "chosen another allocator, or this version's plugin is unknown to gpumem";
    }
    for (const auto& [start, name] : kUnseenPools) {
      if (!library.starts_with(start)) continue;
      return fmt::format(
          "gpumem cannot see into {}'s pool, so in_use is not known, and the peak is the "
          "size of the pool",
          name);
    }
  }
  return std::nullopt;
}

// PyTorch keeps a handle for each thread that has needed one, and never destroys any.
bool is_pytorchs_handle(const report::Stack& stack) {
  const auto creation = std::ranges::find_if(stack, [](const report::Frame& frame) {
    return frame.function == "cublasCreate_v2" || frame.function == "cublasLtCreate" ||
           frame.function == "cudnnCreate";
  });
  return stack.end() - creation > 1 && creation[1].library == "libtorch_cuda.so";
}

}  // namespace

bool is_frameworks_cache(const Run& run, size_t process, format::SiteId site) {
  const capture::Summary& summary = run.process(process);
  const capture::SiteRecord& record = summary.sites[index_of(site)];
  if (format::is_in_use(record.account)) return false;
  if (is_pytorchs_handle(run.sites.stack(process, record.stack))) return true;
  if (record.account != format::kPinned) return false;
  const std::optional<std::string> library = run.sites.library(run.sites.group(process, site));
  return library ? library == "libtorch_cuda.so" || library->starts_with("libtensorflow")
                 : !summary.pools.empty();
}

void add_pool_findings(const Run& run, report::Report& report) {
  std::set<report::Finding> findings;
  for (size_t process = 0; process < run.endings.size(); ++process) {
    const capture::Summary& summary = run.process(process);
    for (const capture::SiteRecord& site : summary.sites) {
      if (!format::is_device(site.account) ||
          run.counters({process, site.account}).allocations == 0 ||
          run.counters({process, format::in_use_of(site.account)}).allocations > 0)
        continue;
      if (const auto why = why_pool_is_unseen(run.sites.stack(process, site.stack)))
        findings.insert({"pool_unseen", *why});
    }
    for (const auto& [device, record] : summary.devices) {
      const format::Account pool = format::in_use_of(device);
      if (!summary.has_pool_totals(pool) || !summary.has_site(pool, format::Kind::pool_block))
        continue;
      findings.insert({"pool_unseen",
                       "JAX gives only its totals, and shares a device with another pool; the peak "
                       "of their sum may be higher than in_use says"});
    }
    const std::vector<capture::PoolFailure> refusals = summary.refusals();
    for (const capture::PoolFailure& refusal : refusals) {
      const bool is_at_an_end = &refusal == refusals.data() || &refusal == &refusals.back();
      if (!is_at_an_end || !run.was_dropped(process, refusal.events)) continue;
      const report::Stack& stack = run.sites.stack(process, refusal.stack);
      findings.insert(
          {"pool_refused",
           fmt::format("a pool refused {} without asking the driver{}; who held it then "
                       "was dropped from the capture",
                       human_size(refusal.size),
                       stack.empty() ? "" : ", in " + report::headline(stack)),
           stack});
    }
  }
  std::ranges::copy(findings, std::back_inserter(report.findings));
}

void add_read_backs(const Run& run, report::Report& report) {
  if (!report.simulated) return;
  // One for each of the program's lines, however many places in a framework it leads to.
  std::map<std::string, std::string> by_line;
  for (size_t process = 0; process < run.endings.size(); ++process) {
    for (const format::StackId id : run.process(process).read_backs) {
      const report::Stack& stack = run.sites.stack(process, id);
      const std::optional<std::string> via = report::framework_function(stack);
      by_line.try_emplace(stack.empty() ? "The program" : report::headline(stack),
                          via ? ", via " + *via + "," : "");
    }
  }
  std::vector<std::string> places;
  places.reserve(by_line.size());
  for (const auto& [line, via] : by_line) places.push_back(line + via);
  if (places.size() > kReadBacksListed + 1) {
    const size_t rest = places.size() - kReadBacksListed;
    places.resize(kReadBacksListed);
    places.push_back(fmt::format("Each of {} more places", rest));
  }
  std::vector<std::string> caveats;
  caveats.reserve(places.size());
  for (const std::string& place : places) {
    caveats.push_back(place +
                      " read values back from kernels that did not run; if they steer the "
                      "program, its memory differs on hardware.");
  }
  report.simulated->caveats.insert(report.simulated->caveats.begin(), caveats.begin(),
                                   caveats.end());
}

}  // namespace gpumem::analysis
