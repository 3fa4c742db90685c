#include "shim/record/publisher.h"

#include "shim/record/mapping.h"

namespace gpumem::shim {

bool Publisher::open(const char* nonce, const char* summary_path) {
  format::sweep_shared_counters();
  path_ = format::shared_path({geteuid(), getpid()}, nonce);
  FileIdentity unused;
  uint8_t* memory = map_new_file(path_.c_str(), sizeof *shared_, 0600, unused);
  if (memory == nullptr) return false;
  shared_ = reinterpret_cast<format::SharedCounters*>(memory);
  shared_->placement = own_.placement.load();
  shared_->steps_begun = own_.steps_begun.load();
  shared_->unreliable = own_.unreliable.load();
  shared_->signature = format::kSharedSignature;
  shared_->pid = getpid();
  shared_->pid_namespace = format::own_pid_namespace();
  std::snprintf(shared_->summary_path, sizeof shared_->summary_path, "%s", summary_path);
  shared_->ready.store(1, std::memory_order_release);
  return true;
}

void Publisher::publish(std::span<const format::DeviceIdentity> devices) const {
  std::ranges::copy(devices, shared_->devices);
  shared_->device_count.store(devices.size(), std::memory_order_release);
}

void Publisher::withdraw() const {
  if (is_open()) unlink(path_.c_str());
}

}  // namespace gpumem::shim
