// The simulated cards that this process can see, and the room left on each.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/driver/books.h"
#include "sim/driver/call.h"

namespace sim {

// GPUMEM_SIMULATE, read once.
struct Configuration {
  Configuration();
  std::string problem;
  std::optional<Machine> machine;
};
inline const Configuration& configuration() { return global<Configuration>(); }

struct Device {
  CUdevice ordinal;  // after CUDA_VISIBLE_DEVICES
  int index;         // physical
  const Profile* profile;
  size_t occupied = 0;  // contexts, rounded allocations and pool backing
  Context* primary = nullptr;
  int contexts = 0;  // that are active
  // For past_oom.h.
  bool is_past_its_end = false;
  std::optional<uint64_t> launches_at_refusal = {};

  Account& account() const { return books().devices[index]; }
  size_t free_bytes() const {
    return profile->capacity - std::min<size_t>(occupied, profile->capacity);
  }
  int attribute(CUdevice_attribute which) const;

  // The one way to change it, so that NVML knows.
  void set_occupied(size_t bytes);

  // Whether `bytes` more would fit, once the pools have given back what they do not use.
  bool make_room(size_t bytes, bool may_be_tried_again = false);

  // Counts a failed allocation and fails the call.
  [[noreturn]] void out_of_memory() const;
};

struct VisibleDevices : std::vector<Device> {};
Device& device_at(CUdevice ordinal);

bool are_peers(const Device& a, const Device& b);

// Part of a device's capacity, held for as long as this lives.
class Room {
 public:
  Room() = default;
  Room(Device& device, size_t bytes);  // or out_of_memory
  Room(Room&& other) noexcept { *this = std::move(other); }
  Room& operator=(Room&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Room() {
    if (device_) device_->set_occupied(device_->occupied - bytes_);
  }

 private:
  Device* device_ = nullptr;
  size_t bytes_ = 0;
};

inline constexpr size_t allocation_alignment = 512;
inline constexpr size_t granularity = 2 * MiB;

// What an allocation of `bytes` takes from a device: small ones share pages, large ones do not.
inline size_t footprint(size_t bytes) {
  return round_up(bytes, bytes > MiB ? granularity : allocation_alignment);
}

// The device at `location`, or null for the host.
Device* device_at(const CUmemLocation& location);

}  // namespace sim
