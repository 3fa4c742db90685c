#include "analyzer/render/margin.h"

#include <fmt/format.h>

#include "analyzer/base/strings.h"
#include "analyzer/report/vendor.h"

namespace gpumem::render {
namespace {

// NCCL's memory follows rules, and may be off by this fraction of itself.
constexpr uint64_t kNcclIsOffBy = 4;

bool is_limited(const report::Device& device) {
  return device.detail && device.detail->unlimited_capacity;
}

// Each has a context and handles of its own. If one made the peak alone, the others count as gone.
uint64_t sharers_of(const report::Report& report, const report::Device& device) {
  uint64_t count = 0;
  for (const report::Process& process : report.processes) {
    for (const report::Device& own : process.devices) {
      if (own.device != device.device || own.host != device.host) continue;
      if (own.peak == device.peak) return 1;
      ++count;
    }
  }
  return std::max<uint64_t>(count, 1);
}

std::string words_for(const std::string& what) {
  constexpr std::pair<const char*, const char*> kWords[] = {
      {"capacity", "the card's capacity"},
      {"context", "the context"},
      {"cublas_handle", "cuBLAS's handles"},
      {"cudnn_workspace", "cuDNN's workspace"},
      {"cufft_workspace", "cuFFT's work area"},
      {"cusolver_", "cuSOLVER's "},
      {"cusparse_", "cuSPARSE's "},
      {"cudnn_", "cuDNN's "},
      {"curand_", "cuRAND's "},
      {"rnn_", "the RNN's "},
      {"attention_", "attention's "},
      {"_", " "}};
  std::string words = what;
  for (const auto& [key, text] : kWords) words = replaced(words, key, text);
  return words;
}

class Sum {
 public:
  void add(const std::string& words, uint64_t less, uint64_t more) {
    margin_.less += less;
    margin_.more += more;
    if (less > largest_less_) std::tie(largest_less_, margin_.why_less) = std::tie(less, words);
    if (more > largest_more_) std::tie(largest_more_, margin_.why_more) = std::tie(more, words);
  }
  const Margin& margin() const { return margin_; }

 private:
  Margin margin_;
  uint64_t largest_less_ = 0;
  uint64_t largest_more_ = 0;
};

Margin margin_of(const report::Report& report, const report::Device& device, bool with_card) {
  if (!report.simulated || !report.simulated->assumed) return {};
  const uint64_t sharers = sharers_of(report, device);
  Sum sum;
  for (const report::AssumedSize& one : *report.simulated->assumed) {
    const uint64_t below = one.size - std::min(one.size, one.least);
    const uint64_t above = one.most - std::min(one.size, one.most);
    if (one.what == "capacity") {
      if (with_card) sum.add(words_for(one.what), above, below);
    } else if (with_card || (one.what != "context" && one.what != "loaded_code")) {
      sum.add(words_for(one.what), sharers * below, sharers * above);
    }
  }
  if (device.detail) {
    const uint64_t doubt = report::vendor_bytes(device.detail->at_peak)["NCCL"] / kNcclIsOffBy;
    sum.add("NCCL's buffers", doubt, doubt);
  }
  return sum.margin();
}

}  // namespace

std::string Margin::sentence(uint64_t needs, uint64_t room) const {
  const bool fits = needs <= room;
  return fmt::format("That is {} {}, and the simulator may be off by {}, most of all for {}.",
                     human_size(fits ? room - needs : needs - room), fits ? "to spare" : "too much",
                     human_size(fits ? more : less), fits ? why_more : why_less);
}

Margin margin_of_peak(const report::Report& report, const report::Device& device) {
  return margin_of(report, device, false);
}

Margin margin_on_card(const report::Report& report, const report::Device& device) {
  return margin_of(report, device, !is_limited(device));
}

uint64_t context_bytes(const report::Report& report, const report::Device& device) {
  if (!report.simulated || is_limited(device)) return 0;
  return report.simulated->context.value_or(0) * sharers_of(report, device);
}

}  // namespace gpumem::render
