#include "analyzer/render/answer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "analyzer/base/strings.h"
#include "analyzer/render/margin.h"
#include "analyzer/render/shortfall.h"
#include "analyzer/render/site_text.h"

namespace gpumem::render {
namespace {

constexpr size_t kItemsShown = 6;
constexpr size_t kTensorsShown = 5;
constexpr const char* kTooClose = "too_close_to_call";

const report::Outlook& outlook_of(const report::Device& device) {
  static const report::Outlook none;
  return device.detail && device.detail->outlook ? *device.detail->outlook : none;
}

const report::OutOfMemory* failure_on(const report::Report& report, const report::Device& device) {
  const report::OutOfMemory* last = nullptr;
  for (const report::OutOfMemory* failure : fatal_out_of_memory(report, {})) {
    if (failure->device == device.device && failure->host == device.host) last = failure;
  }
  return last;
}

// The simulator's name for a card. What a job needs hardly depends on which it is.
std::string profile_like(const std::string& card) {
  constexpr std::pair<const char*, const char*> kProfiles[] = {{"b200", "b200"},
                                                               {"h200", "h200"},
                                                               {"h100 pcie", "h100-pcie"},
                                                               {"h100", "h100"},
                                                               {"a100*40gb", "a100-40gb"},
                                                               {"a100", "a100-80gb"},
                                                               {"a10g", "a10g"},
                                                               {"a10", "a10"},
                                                               {"l40", "l40s"},
                                                               {"l4", "l4"},
                                                               {"t4", "t4"},
                                                               {"v100*32gb", "v100-32gb"},
                                                               {"v100", "v100-16gb"},
                                                               {"a6000", "rtx-a6000"},
                                                               {"pro 6000", "rtx-pro6000"},
                                                               {"3060", "rtx3060"},
                                                               {"3090", "rtx3090"},
                                                               {"4090", "rtx4090"},
                                                               {"5090", "rtx5090"}};
  for (const auto& [words, profile] : kProfiles) {
    if (matches(fmt::format("* {}*", words), lower_case(card))) return profile;
  }
  return "h100";
}

std::string command_to_go_on(const report::Report& report, const report::Device& device) {
  std::string gpu =
      report.simulated ? report.simulated->gpu : profile_like(device.name.value_or(""));
  uint64_t count = 1;
  for (const report::Device& one : report.devices)
    count =
        std::max(count, whole_number(one.device.substr(one.device.find(':') + 1)).value_or(0) + 1);
  const auto world = report.simulated ? report.simulated->world : std::nullopt;
  if (count > 1 && !world) gpu += fmt::format("x{}", count);
  std::vector<std::string> words{"gpumem", "run", "--simulate", gpu};
  if (world) words.insert(words.end(), {"--world-size", std::to_string(world->size)});
  if (world && world->chosen)
    words.insert(words.end(), {"--rank", fmt::format("{}", fmt::join(world->ranks, ","))});
  words.insert(words.end(), {"--past-oom", "--advise", "--"});
  if (report.is_of_snapshots()) return command_line(words) + " PROGRAM";
  words.insert(words.end(), report.command.begin(), report.command.end());
  return command_line(words) + (report.command.empty() ? " PROGRAM" : "");
}

// Going past the card's capacity is no shortfall here.
bool broke_off(const report::Report& report) {
  const bool is_stopped = report.detail && report.detail->stopped;
  return (report.exit.code != 0 && !is_stopped) || report.failed_processes ||
         report.has_finding(FindingKind::still_running) ||
         report.has_finding(FindingKind::steps_not_reached);
}

void judge(const report::Report& report, const report::Device& device, Answer& answer) {
  const std::string on =
      report.devices.size() > 1 ? " on " + device_label(device.device, device.host) : "";
  const bool is_limited = device.detail && device.detail->unlimited_capacity;
  const std::string card = device.snapshot
                               ? "a snapshot does not know the card"
                               : fmt::format("the {} {}", is_limited ? "limit is" : "card has",
                                             human_size(device.capacity.value_or(0)));
  const std::string peak = human_size(device.peak);
  const bool is_stopped = report.detail && report.detail->stopped;
  const Margin margin = margin_on_card(report, device);
  const uint64_t room = device.capacity.value_or(0);
  const uint64_t contexts = context_bytes(report, device);
  if (const report::OutOfMemory* failure = failure_on(report, device)) {
    answer.fits = false;
    answer.call = "does_not_fit";
    if (failure->pool && failure->pool->verdict == "pool_limit") {
      answer.verdict = fmt::format(
          "Does not fit{} in the limit that the program set on its pool; {}.", on, card);
      return;
    }
    answer.verdict =
        fmt::format("Does not fit{}: it held {} and asked for {} more; {}.", on,
                    human_size(bytes_of(failure->holders)), human_size(failure->requested), card);
    // That is only the least that it needs.
    const uint64_t wanted = bytes_of(failure->holders) + failure->requested + contexts;
    if (!device.snapshot && margin.is_too_close(std::max(wanted, room + 1), room)) {
      answer.call.reset();
      answer.verdict += " A real card might just grant that request.";
    }
    if (report.simulated && report.simulated->past_oom) return;
    answer.next_step =
        "To learn how much it needs, and what would make it fit, run this. It needs no GPU.";
    answer.command = command_to_go_on(report, device);
  } else if (device.snapshot) {
    answer.verdict =
        fmt::format("As far as the snapshot shows, the pool's peak{} is {}.", on, peak);
  } else if (!device.capacity) {
    answer.verdict = fmt::format("The peak{} is {}.", on, peak);
  } else if (const std::optional<uint64_t> needs = outlook_of(device).needs) {
    answer.fits = *needs <= *device.capacity;
    const bool is_close = margin.is_too_close(*needs, room);
    answer.call = is_close ? kTooClose : answer.fits ? "fits" : "does_not_fit";
    answer.verdict = fmt::format(
        "{} {}{}{}; {}{}.", is_close ? "Too close to call: it needs" : "Needs", human_size(*needs),
        on, is_stopped || report.exit.code != 0 ? " as far as it ran" : "", card,
        answer.fits && !is_close ? ", so it fits" : "");
    if (is_close) answer.verdict += " " + margin.sentence(*needs, room);
  } else if (device.peak > *device.capacity) {
    answer.fits = false;
    answer.verdict = fmt::format("Took {}{}; {}.", peak, on, card);
  } else if (report.unreliable) {
    answer.verdict = fmt::format("The peak that was seen{} is {}; {}.", on, peak, card);
  } else {
    const bool is_whole = !is_stopped && !why_incomplete(report);
    const uint64_t taken = std::min(device.peak + contexts, room);
    const bool is_close = margin.is_too_close(taken, room);
    answer.call = is_close ? kTooClose : "fits";
    answer.verdict =
        fmt::format("{}{}: the peak{} is {}; {}.", is_close ? "Too close to call" : "Fits",
                    is_whole ? "" : " as far as it ran", on, peak, card);
    if (is_close) answer.verdict += " " + margin.sentence(taken, room);
  }
}

void add_item(const report::Advice& advice, Answer& answer) {
  const char* cost = advice.cost == "time"       ? " That costs time."
                     : advice.cost == "numerics" ? " That changes the numerics."
                                                 : "";
  answer.items.push_back({&advice, advice.message + cost});
}

std::string plan_sentence(const report::Plan& plan, Answer& answer) {
  std::vector<size_t> numbers;
  for (const report::Advice& item : plan.items) {
    const auto same = std::ranges::find_if(
        answer.items, [&](const auto& one) { return one.advice->is_same_as(item); });
    numbers.push_back(same - answer.items.begin() + 1);
    if (same == answer.items.end()) add_item(item, answer);
  }
  std::ranges::sort(numbers);
  std::vector<std::string> words;
  words.reserve(numbers.size());
  for (const size_t number : numbers) words.push_back(std::to_string(number));
  const std::string with = listed(words) + (numbers.size() > 1 ? " together" : " alone");
  const std::string needs = plan.needs ? human_size(*plan.needs) : "";
  if (answer.fits)
    return fmt::format("{}, which cost nothing, save {}.", with, human_size(plan.saves));
  if (!plan.fits) return fmt::format("With {} it gets past the request that failed.", with);
  if (!plan.needs) return fmt::format("Even with {} it does not fit.", with);
  return *plan.fits ? fmt::format("With {} it needs {}, and fits.", with, needs)
                    : fmt::format("Even with {} it needs {}.", with, needs);
}

std::string holder_sentence(const report::Device& device) {
  if (!device.detail || !device.detail->by_type || !device.detail->in_use) return "";
  const report::TypeBytes& bytes = *device.detail->by_type;
  std::multimap<uint64_t, size_t, std::greater<>> order;
  for (size_t type = 0; type < bytes.size(); ++type) {
    if (20 * bytes[type] >= bytes.sum()) order.emplace(bytes[type], type);
  }
  if (bytes[report::kOther] == bytes.sum()) return "";
  std::vector<std::string> parts;
  for (const auto& [size, type] : order)
    parts.push_back(report::type_words(type) + " " + human_size(size));
  return fmt::format("At the peak, tensors take {}: {}.", human_size(bytes.sum()),
                     fmt::join(parts, ", "));
}

bool can_get_advice(const report::Device& device) {
  if (!device.detail || !device.detail->in_use) return true;
  return std::ranges::any_of(device.detail->in_use->source.members, [](const auto& pool) {
    const frameworks::Framework* framework = frameworks::find(pool);
    return framework == nullptr || framework->gets_advice;
  });
}

}  // namespace

Answer answer_of(const report::Report& report) {
  Answer answer;
  const auto tightness = [&](const report::Device& device) {
    const auto bytes = static_cast<double>(outlook_of(device).needs.value_or(device.peak));
    return std::pair(failure_on(report, device) != nullptr,
                     bytes / static_cast<double>(device.capacity.value_or(1)));
  };
  const auto device = std::ranges::max_element(report.devices, {}, tightness);
  if (device == report.devices.end() || (device->peak == 0 && !tightness(*device).first))
    return answer;
  answer.device = &*device;
  judge(report, *device, answer);
  // A job that broke off might have needed more.
  if (!report.simulated || report.unreliable ||
      (broke_off(report) && answer.call != "does_not_fit"))
    answer.call.reset();
  if (report.advice) {
    for (const report::Advice& advice : *report.advice) {
      const bool has_room = answer.items.size() < kItemsShown;
      if (advice.device == device->device && advice.host == device->host && has_room)
        add_item(advice, answer);
    }
  }
  if (const auto& plan = outlook_of(*device).plan) answer.plan = plan_sentence(*plan, answer);
  answer.holders = holder_sentence(*device);
  if (answer.next_step.empty() && device->snapshot)
    answer.next_step = "For more on what to change, run the program under gpumem run --advise.";
  if (answer.next_step.empty() && report.advised == false && can_get_advice(*device))
    answer.next_step = "For more on what to change, and what it will save, run it with --advise.";
  return answer;
}

std::string item_lead(const Answer& answer, size_t index) {
  const auto saving = [](const Answer::Item& item) {
    return item.advice->saves > 0 ? "saves " + human_size(item.advice->saves) : "with those";
  };
  size_t width = 0;
  for (const Answer::Item& item : answer.items) width = std::max(width, saving(item).size());
  return fmt::format("{}. {:<{}}  ", index + 1, saving(answer.items[index]), width);
}

Table tensor_table(const report::Device& device, size_t most) {
  Table table("rllll");
  table.add({"size", "tensors", "type", "variable or layer", "made at"});
  const auto& tensors = outlook_of(device).tensors;
  for (size_t index = 0; tensors && index < std::min(most, tensors->size()); ++index) {
    const report::Tensor& tensor = (*tensors)[index];
    const uint64_t count = tensor.site.count.value_or(1);
    std::string what = !tensor.shape ? "shape not known"
                                     : fmt::format("{} {}", tensor.dtype.value_or("?"),
                                                   fmt::join(*tensor.shape, " x "));
    if (count > 1) what += fmt::format(", {} times", grouped(count));
    const std::string made = headline(tensor.site.stack);
    table.add({human_size(tensor.site.bytes), what,
               tensor.type == "kv_cache" ? "KV cache" : replaced(tensor.type, "_", " "),
               shortened(tensor.name.value_or(tensor.layer.value_or("")), 50),
               made.find(" at ") != made.npos ? made.substr(made.rfind(" at ") + 4) : made});
  }
  return table;
}

std::string answer_section(const report::Report& report) {
  const Answer answer = answer_of(report);
  if (answer.device == nullptr) return "";
  std::string out = "\n" + paragraph("", answer.verdict);
  for (size_t index = 0; index < answer.items.size(); ++index)
    out += paragraph(item_lead(answer, index), answer.items[index].sentence);
  for (const std::string& sentence : {answer.plan, answer.next_step}) {
    if (!sentence.empty()) out += paragraph("", sentence);
  }
  if (!answer.command.empty()) out += "  " + printable(answer.command) + "\n";
  const Table tensors = tensor_table(*answer.device, kTensorsShown);
  if (!answer.holders.empty() || tensors.has_body())
    out += "\n" + paragraph("", answer.holders.empty() ? "The largest tensors at the peak"
                                                       : answer.holders);
  return tensors.has_body() ? out + tensors.text() : out;
}

std::vector<std::string> answer_lines(const report::Report& report) {
  const Answer answer = answer_of(report);
  if (answer.device == nullptr || (answer.fits && answer.call != kTooClose &&
                                   answer.items.empty() && !outlook_of(*answer.device).needs))
    return {};
  std::vector<std::string> lines{answer.verdict};
  for (size_t index = 0; index < answer.items.size(); ++index)
    lines.push_back(item_lead(answer, index) + answer.items[index].sentence);
  if (!answer.plan.empty()) lines.push_back(answer.plan);
  if (!answer.command.empty()) lines.push_back("to learn how much it needs: " + answer.command);
  return lines;
}

}  // namespace gpumem::render
