#include "analyzer/exports/selection.h"

#include <ranges>

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/render/failure_text.h"
#include "analyzer/render/pool_text.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/text.h"
#include "gpumem/base/device_name.h"

namespace gpumem::exports {
namespace {

using report::Device;
using report::Report;

std::vector<const Device*> chosen_devices(const Report& report,
                                          const std::optional<std::string>& typed) {
  const DeviceName name = parse_device_name(typed ? std::string_view(*typed) : "");
  std::vector<const Device*> chosen;
  std::vector<std::string> names;
  for (const Device& device : report.devices) {
    const bool same = name.ordinal ? device.device == fmt::format("GPU:{}", *name.ordinal)
                                   : device.uuid && name.is_uuid(*device.uuid);
    if (!typed || same) chosen.push_back(&device);
    names.push_back(render::device_label(device.device, device.host));
  }
  if (typed && chosen.empty())
    throw Error("no device {} in this run; it used {}", *typed,
                names.empty() ? "no GPU" : listed(names));
  return chosen;
}

std::vector<Device> other_memory_as_devices(const Report& report) {
  std::vector<Device> all;
  if (!report.detail) return all;
  for (const report::OtherMemory& other : report.detail->other_memory) {
    Device& device = all.emplace_back();
    device.device = other.memory;
    static_cast<report::Holders&>(device.detail.emplace()) = other;
  }
  return all;
}

// The one that the report explains, or else the device's last.
const report::OutOfMemory* failure_on(const Report& report, const Device& device) {
  if (!report.detail) return nullptr;
  const report::OutOfMemory* found = nullptr;
  for (const report::OutOfMemory& failure : report.detail->out_of_memory) {
    const bool is_gpu = failure.device.starts_with("GPU");
    const std::string place = failure.device == "CPU:0" ? "pinned" : failure.device;
    if (place != device.device || (is_gpu && failure.host != device.host)) continue;
    found = &failure;
    if (found == render::main_failure(report)) break;
  }
  return found;
}

std::optional<report::Sites> holders_on(const Report& report, const Device& device,
                                        const Choice& choice) {
  if (!device.detail)
    throw Error("this run is from a gpumem that recorded no stacks; run it again");
  const report::DeviceDetail& detail = *device.detail;
  if (choice.in_use && !detail.in_use) return std::nullopt;
  if (choice.at == "failure") {
    const report::OutOfMemory* failure = failure_on(report, device);
    if (failure == nullptr) return std::nullopt;
    return choice.in_use ? failure->in_use_holders : failure->holders;
  }
  if (const auto& pool = detail.in_use; pool && choice.in_use)
    return choice.at == "peak" ? pool->at_peak : pool->at_exit;
  if (choice.at == "peak") return detail.at_peak;
  if (!detail.leaks && !detail.at_end)
    throw Error("what was left of {} memory is not known, since the program did not run to its end",
                device.device);
  return detail.leaks ? detail.leaks : detail.at_end;
}

}  // namespace

std::vector<std::string> warnings_of(const Report& report) {
  std::vector<std::string> warnings;
  if (report.simulated)
    warnings.push_back("SIMULATED: " + render::simulated_sentence(*report.simulated));
  for (const report::Finding& finding : report.findings) {
    if (finding.kind == FindingKind::snapshot) warnings.push_back(finding.message);
  }
  for (const std::string& reason : report.reasons) warnings.push_back("UNRELIABLE: " + reason);
  for (const Device& device : report.devices) {
    if (!device.peak_bounds) continue;
    warnings.push_back(fmt::format("the peak of {} is only known to be {}",
                                   render::device_label(device.device, device.host),
                                   render::peak_text(device)));
  }
  return warnings;
}

Selection select_holders(const Report& report, const Choice& choice) {
  Selection selection{fmt::format("{} at {}", choice.in_use ? "in use" : "held",
                                  choice.at == "exit" ? "exit" : "the " + choice.at),
                      {},
                      warnings_of(report)};
  std::vector<Device> others = other_memory_as_devices(report);
  std::vector<const Device*> devices;
  for (const Device& other : others) {
    if (choice.device && lower_case(*choice.device) == other.device) devices.push_back(&other);
    if (!choice.device && !choice.in_use)
      selection.notes.push_back(
          fmt::format("{0} memory is left out; --device {0} gives it", other.device));
  }
  if (devices.empty()) devices = chosen_devices(report, choice.device);
  std::optional<report::PoolSet> pool;
  for (const Device* device : devices) {
    const std::string label = render::device_label(device->device, device->host);
    if (device->detail && device->detail->in_use) {
      pool = device->detail->in_use->source;
    } else if (choice.in_use && device->peak > 0) {
      selection.notes.push_back(label + " is left out, since it has no pool");
    }
    if (std::optional<report::Sites> sites = holders_on(report, *device, choice))
      selection.cards.push_back({label, *sites});
  }
  if (choice.in_use && !pool)
    throw Error("no pool told gpumem of its blocks there; leave --in-use out");
  if (selection.cards.empty() && choice.at == "failure")
    throw Error("the run has no such holders: {}",
                choice.in_use ? "no pool's blocks are known at a failure there"
                              : "no request ran out of memory there");
  if (pool && !choice.in_use) {
    selection.notes.push_back(
        fmt::format("these are the driver's allocations; --in-use gives the blocks within {}",
                    render::pool_name(*pool)));
  }
  return selection;
}

report::Stack frames_to_export(const report::Site& site) {
  if (site.stack.empty())
    return {{site.count ? "(no stack)" : "(other or unknown sites)", {}, {}, {}}};
  report::Stack frames;
  for (const report::KeptFrame& frame : site.stack.frames() | std::views::reverse)
    frames.append(frame);
  return frames;
}

}  // namespace gpumem::exports
