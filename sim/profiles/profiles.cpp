#include "sim/profiles/profiles.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "sim/profiles/described.h"

namespace sim {
namespace {

constexpr Architecture volta{7, 0, 2048, 32, 96 << 10, 0, 2};
constexpr Architecture turing{7, 5, 1024, 16, 64 << 10, 0, 32};
constexpr Architecture ampere_a100{8, 0, 2048, 32, 164 << 10, 1024, 2};
constexpr Architecture ampere{8, 6, 1536, 16, 100 << 10, 1024, 64};
constexpr Architecture ada{8, 9, 1536, 24, 100 << 10, 1024, 64};
constexpr Architecture hopper{9, 0, 2048, 32, 228 << 10, 1024, 2};
constexpr Architecture blackwell{10, 0, 2048, 32, 228 << 10, 1024, 2};
constexpr Architecture blackwell_rtx{12, 0, 1536, 24, 100 << 10, 1024, 64};

// docs/cards.md has the source of each capacity and context.
// clang-format off
constexpr Profile profiles[] = {
    {"v100-16gb", "Tesla V100-SXM2-16GB", mib(16130), 331, volta, 80, 6 << 10, 1530, 877, 4096, true},
    {"v100-32gb", "Tesla V100-SXM2-32GB", mib(32510), 331, volta, 80, 6 << 10, 1530, 877, 4096, true},
    {"t4", "Tesla T4", 15835660288, 105, turing, 40, 4 << 10, 1590, 5001, 256, true},
    {"l4", "NVIDIA L4", mib(22518), 194, ada, 58, 48 << 10, 2040, 6251, 192, true},
    {"l40s", "NVIDIA L40S", 47576711168, 426, ada, 142, 96 << 10, 2520, 9001, 384, true},
    {"a10", "NVIDIA A10", 23609475072, 233, ampere, 72, 6 << 10, 1695, 6251, 384, true},
    {"a10g", "NVIDIA A10G", mib(22587), 256, ampere, 80, 6 << 10, 1710, 6251, 384, true},
    {"rtx3060", "NVIDIA GeForce RTX 3060", mib(11911), 113, ampere, 28, 2304, 1867, 7501, 192, false},
    {"rtx3090", "NVIDIA GeForce RTX 3090", mib(24124), 264, ampere, 82, 6 << 10, 1695, 9751, 384, false},
    {"rtx4090", "NVIDIA GeForce RTX 4090", 25262096384, 426, ada, 128, 72 << 10, 2520, 10501, 384, false},
    {"rtx5090", "NVIDIA GeForce RTX 5090", mib(32109), 562, blackwell_rtx, 170, 96 << 10, 2550, 14001, 512, false},
    {"rtx-a6000", "NVIDIA RTX A6000", 51041271808, 267, ampere, 84, 6 << 10, 1800, 8001, 384, true},
    {"rtx-pro6000", "NVIDIA RTX PRO 6000 Blackwell Workstation Edition", mib(97247), 561, blackwell_rtx, 188, 128 << 10, 2617, 14001, 512, true},
    {"a100-40gb", "NVIDIA A100-SXM4-40GB", 42298834944, 480, ampere_a100, 108, 40 << 10, 1410, 1215, 5120, true},
    {"a100-80gb", "NVIDIA A100-SXM4-80GB", mib(81151), 480, ampere_a100, 108, 40 << 10, 1410, 1593, 5120, true},
    {"h100-pcie", "NVIDIA H100 PCIe", 84942979072, 459, hopper, 114, 50 << 10, 1755, 1593, 5120, true},
    {"h100", "NVIDIA H100 80GB HBM3", mib(81079), 527, hopper, 132, 50 << 10, 1980, 2619, 5120, true},
    {"h200", "NVIDIA H200", mib(143155), 527, hopper, 132, 60 << 10, 1980, 3201, 6016, true},
    {"b200", "NVIDIA B200", 191503138816, 587, blackwell, 148, 126 << 10, 1965, 3996, 7680, true},
};
// clang-format on

const Profile* find_profile(std::string_view key, std::string& problem) {
  if (const Profile* described = described_profile(key, problem)) return described;
  return built_in_profile(key);
}

std::string describe(const char* cause, std::string_view spec) {
  std::string quoted(spec.substr(0, 40));
  std::ranges::replace_if(quoted, [](char c) { return c < ' ' || c > '~'; }, '?');
  return std::string(cause) + " '" + quoted + "'; use GPU or GPUxN, with N from 1 to " +
         std::to_string(max_devices) + " and GPU a profile's file or one of" + built_in_keys();
}

}  // namespace

std::span<const Profile> built_in_profiles() { return profiles; }

const Profile* built_in_profile(std::string_view key) {
  std::string text(key);
  for (char& c : text) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  if (text == "a100") text = "a100-80gb";
  const auto* found = std::ranges::find(profiles, text, &Profile::key);
  return found == std::end(profiles) ? nullptr : found;
}

std::string built_in_keys() {
  std::string line;
  for (const Profile& profile : profiles) {
    if (profile.key == "a100-40gb") line += " a100,";
    line.append(" ").append(profile.key).append(",");
  }
  line.pop_back();
  return line;
}

std::optional<Machine> parse_machine(std::string_view spec, std::string& problem) {
  // The whole text first: "rtx4090" is not 4090 cards called "rt".
  if (const Profile* profile = find_profile(spec, problem)) return Machine{profile, 1};

  const size_t x = spec.find_last_of("xX");
  const Profile* profile =
      x == std::string_view::npos ? nullptr : find_profile(spec.substr(0, x), problem);
  if (!profile) {
    if (problem.empty()) problem = describe("unknown GPU profile", spec);
    return std::nullopt;
  }
  int count = 0;
  const char* end = spec.data() + spec.size();
  if (std::from_chars(spec.data() + x + 1, end, count).ptr != end || count < 1 ||
      count > max_devices) {
    problem = describe("bad number of GPUs in", spec);
    return std::nullopt;
  }
  return Machine{profile, count};
}

std::optional<long> pci_bus_in(const char* text) {
  char* end = nullptr;
  const long first = std::strtol(text, &end, 16);
  if (*end != ':') return std::nullopt;
  return std::strchr(end + 1, ':') ? std::strtol(end + 1, nullptr, 16) : first;
}

Uuid uuid_of(const Profile& profile, int index) {
  // FNV-1a, so that even a short prefix tells two cards apart.
  constexpr uint64_t prime = 0x100000001b3;
  uint64_t hash = 0xcbf29ce484222325 + index;
  Uuid uuid{};
  for (uint8_t& byte : uuid) {
    for (const char c : profile.key) hash = (hash ^ static_cast<uint8_t>(c)) * prime;
    byte = static_cast<uint8_t>(hash >> 40);
  }
  return uuid;
}

std::string uuid_text(const Uuid& uuid) {
  std::string text = "GPU";
  for (size_t i = 0; i < uuid.size(); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += "0123456789abcdef"[uuid[i] >> 4];
    text += "0123456789abcdef"[uuid[i] & 15];
  }
  return text;
}

}  // namespace sim
