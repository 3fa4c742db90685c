// The cards that can be simulated, and the GPU[xN] text that chooses among them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sim/assumed.h"

namespace sim {

inline constexpr int max_devices = 16;

constexpr uint64_t mib(uint64_t count) { return count << 20; }

// What one multiprocessor offers; it follows from the compute capability.
struct Architecture {
  int major;
  int minor;
  int threads;
  int blocks;
  int shared_bytes;
  int reserved_shared_bytes;  // taken from each block's share by the system
  int single_to_double_ratio;
};

struct Profile {
  std::string_view key;
  const char* name;
  uint64_t capacity;  // as CUDA gives it to a program, which is less than nvidia-smi says
  int context_mib;
  Architecture architecture;
  int multiprocessors;
  int l2_kib;
  int clock_mhz;
  int memory_clock_mhz;
  int bus_bits;
  bool datacenter;  // ECC, and access to peers
  std::array<SizeRange, assumed_names.size()> given = {};

  SizeRange range(Assumed what) const;
  uint64_t context_bytes() const {
    return range(Assumed::context).size + range(Assumed::loaded_code).size;
  }
};

std::span<const Profile> built_in_profiles();
const Profile* built_in_profile(std::string_view key);
// Each after a space, for a message.
std::string built_in_keys();

struct Machine {
  const Profile* profile;
  int count;
};

// Nothing if `spec` is bad; `problem` is then one line that says why and lists the profiles.
std::optional<Machine> parse_machine(std::string_view spec, std::string& problem);

// Each card is on a bus of its own, from this one up.
inline constexpr int first_pci_bus = 0x10;

// The bus of [domain:]bus:device[.function].
std::optional<long> pci_bus_in(const char* text);

using Uuid = std::array<uint8_t, 16>;

// The same in every process and every run.
Uuid uuid_of(const Profile& profile, int index);
std::string uuid_text(const Uuid& uuid);

}  // namespace sim
