#include "analyzer/launch/sampler.h"

#include <future>
#include <set>
#include <thread>

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/capture/side_files.h"
#include "analyzer/launch/device_sampler.h"
#include "analyzer/launch/environment.h"
#include "analyzer/launch/installation.h"
#include "analyzer/launch/output_folder.h"

namespace gpumem::launch {
namespace {

constexpr const char* kLibraryName = "libnvidia-ml.so.1";
// Short programs need a sample soon, and long ones must not be slowed by the driver's locks.
constexpr Seconds kFirstInterval{0.005};
constexpr Seconds kLastInterval{0.25};
constexpr Seconds kIdleInterval{0.05};
constexpr double kSlowing = 1.2;
// NVML counts an allocation before its call returns, which most have done after this long.
constexpr Seconds kBetweenListings{0.002};
constexpr Seconds kTimeToAnswer{3};
constexpr Seconds kBetweenSaves{5};

// A process that is stopped within an update throws, and costs one sample.
Holding holding_of(const live::LiveProcess& process, format::Account device) {
  const format::Counters counters = process.read(device);
  const uint64_t pooled = process.shared().details[device].pooled;
  const uint64_t reserved = process.shared().details[device].pool_reserved;
  const bool known = reserved != format::kUnknownBytes && reserved >= pooled;
  return {counters.current, counters.peak, counters.allocations, counters.frees,
          known ? std::optional(reserved - pooled) : std::nullopt};
}

class Sampler {
 public:
  explicit Sampler(Sampling sampling) : sampling_(std::move(sampling)) {}

  // Returns only if NVML cannot be had.
  void run() {
    size_t known = 0;
    for (Seconds interval = kFirstInterval;; std::this_thread::sleep_for(interval)) {
      const std::vector<live::LiveProcess> processes = own_processes();
      const bool more = processes.size() > std::exchange(known, processes.size());
      interval = more ? kFirstInterval
                      : std::min(interval * kSlowing, known == 0 ? kIdleInterval : kLastInterval);
      if (processes.empty()) continue;
      if (!load()) return;
      bool changed = false;
      for (const std::string& uuid : uuids_of(processes)) changed |= sample(uuid, processes);
      if (changed || now() - saved_at_ > kBetweenSaves) save();
    }
  }

 private:
  static Seconds now() { return std::chrono::steady_clock::now().time_since_epoch(); }

  std::vector<live::LiveProcess> own_processes() {
    std::vector<live::LiveProcess> processes = live::LiveProcess::all();
    std::erase_if(processes, [&](const live::LiveProcess& process) {
      return !records_in(sampling_.folder, process);
    });
    return processes;
  }

  static void for_each_device(const std::vector<live::LiveProcess>& processes, const auto& visit) {
    for (const live::LiveProcess& process : processes) {
      const uint32_t count = std::min(process.shared().device_count.load(), format::kMaxDevices);
      for (format::Account device = 0; device < count; ++device) {
        const format::DeviceIdentity& identity = process.shared().devices[device];
        if (identity.has_uuid()) visit(process, device, uuid_text(identity.uuid));
      }
    }
  }

  // All that they can see: a context alone shows in no counter.
  static std::set<std::string> uuids_of(const std::vector<live::LiveProcess>& processes) {
    std::set<std::string> uuids;
    for_each_device(processes, [&](auto&, auto, const std::string& uuid) { uuids.insert(uuid); });
    return uuids;
  }

  static std::optional<Holdings> holdings(const std::vector<live::LiveProcess>& processes,
                                          const std::string& uuid) try {
    Holdings found;
    for_each_device(processes, [&](auto& process, format::Account device, const std::string& its) {
      if (its == uuid) found[process.pid()] = holding_of(process, device);
    });
    return found;
  } catch (const Error&) {
    return std::nullopt;
  }

  // If NVML hangs, the capture says so for as long as it does.
  template <class Ask>
  auto watched(const Ask& ask) {
    auto answer = std::async(std::launch::async, ask);
    if (answer.wait_for(kTimeToAnswer) == std::future_status::timeout) {
      save(fmt::format("NVML did not answer within {} s", kTimeToAnswer.count()));
      answer.wait();
      save();
    }
    return answer.get();
  }

  bool load() try {
    if (!nvml_) nvml_ = watched([&] { return std::make_unique<Nvml>(sampling_.library); });
    return true;
  } catch (const Error& error) {
    save(error.what());
    return false;
  }

  bool sample(const std::string& uuid, const std::vector<live::LiveProcess>& processes) try {
    const auto observe = [&]() -> std::optional<Observation> {
      const std::optional<Holdings> before = holdings(processes, uuid);
      const Listing first = nvml_->processes_on(uuid);
      std::this_thread::sleep_for(kBetweenListings);
      const Listing second = nvml_->processes_on(uuid);
      const std::optional<Holdings> after = holdings(processes, uuid);
      if (!before || !after) return std::nullopt;
      return Observation{*before, first, second, *after};
    };
    const std::optional<Observation> seen = watched(observe);
    return seen && devices_[uuid].add(*seen, now());
  } catch (const Error& error) {
    return devices_[uuid].fail(error.what());
  }

  void save(std::optional<std::string> failure = std::nullopt) {
    capture::NvmlRecord record{host_name(), std::move(failure), {}};
    for (const auto& [uuid, device] : devices_) {
      record.devices.emplace_back(device.record()).uuid = uuid;
    }
    // On a full disk the last record stands, and the next save tries again.
    capture::write_nvml_record(sampling_.folder, sampling_.origin, record);
    saved_at_ = now();
  }

  Sampling sampling_;
  std::unique_ptr<Nvml> nvml_;
  std::map<std::string, DeviceSampler> devices_;
  Seconds saved_at_ = now();
};

}  // namespace

Sampling prepare_sampling(const Path& folder, std::string_view origin, bool simulated) {
  set_variable(format::kSampledVariable, "1");
  capture::write_nvml_record(folder, origin, {host_name(), std::nullopt, {}});
  return {folder, std::string(origin),
          simulated ? (simulator_folder() / kLibraryName).string() : kLibraryName};
}

void sample_nvml(const Sampling& sampling) { Sampler(sampling).run(); }

}  // namespace gpumem::launch
