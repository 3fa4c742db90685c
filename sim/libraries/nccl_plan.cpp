#include "sim/libraries/nccl_plan.h"

#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstdlib>
#include <string>
#include <tuple>

#include "sim/libraries/library.h"

namespace sim::libraries {
namespace {

constexpr size_t KiB = 1 << 10;

// As NCCL reads its variables.
long nccl_setting(const std::string& name, long usual) {
  const char* text = std::getenv(("NCCL_" + name).c_str());
  char* end = nullptr;
  const long value = text ? std::strtol(text, &end, 0) : usual;
  return end == text || value < 0 ? usual : std::min(value, 1L << 30);
}

// 22703 for 2.27.3. A program without NVIDIA's library gets the newest rules.
int nccl_version() {
  int version = 99999;
  void* library = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD);
  if (void* ask = dlsym(library ? library : RTLD_DEFAULT, "ncclGetVersion"))
    reinterpret_cast<int (*)(int*)>(ask)(&version);
  if (library) dlclose(library);
  return version;
}

size_t in_pages(size_t bytes) { return (bytes + 2 * MiB - 1) / (2 * MiB) * (2 * MiB); }

struct Fabric {
  int major;
  bool has_peers;
  int nvlink_channels;  // of a ring within one host; 0 without NVLink
};

// A card that can have NVLink is taken to be in the usual server of eight.
Fabric find_fabric() {
  const CUdevice device = use_device();
  const auto ask = [&](CUdevice_attribute attribute) {
    int value = 0;
    check(DRIVER(cuDeviceGetAttribute)(&value, attribute, device));
    return value;
  };
  char text[256] = "";
  check(DRIVER(cuDeviceGetName)(text, sizeof text, device));
  const std::string name = text;
  const int major = ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const bool has_peers = name.find("GeForce") == name.npos && nccl_setting("P2P_DISABLE", 0) == 0;
  const bool has_nvlink = has_peers && name.find("PCIe") == name.npos && major <= 10 &&
                          (major == 10 || ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) == 0);
  return {major, has_peers, !has_nvlink ? 0 : major == 10 ? 32 : major >= 8 ? 24 : 12};
}

long usual_channels(const Topology& topology, const Fabric& fabric, long most) {
  if (topology.ranks == 1) return most;
  if (fabric.nvlink_channels == 0) return 2;
  if (topology.hosts == 1) return fabric.nvlink_channels;
  // Each card has a network adapter, and NCCL doubles the rings of one of 400 Gb/s once more.
  return std::min(16, topology.local_ranks * (fabric.major >= 9 ? 4 : 2));
}

long power_of_two(long number) {
  return static_cast<long>(std::bit_ceil(static_cast<unsigned long>(number)));
}

// Of a collective and of a send, as `cuobjdump -res-usage` gives them for 2.20.5 and 2.27.5.
std::pair<size_t, size_t> kernel_stacks(int version, int major) {
  if (version < 22200) return major >= 9 ? std::pair(1288, 1488) : std::pair(1304, 1560);
  if (major >= 10) return {1864, 2040};
  return major == 9 ? std::pair(1736, 1976) : std::pair(1240, 1496);
}

}  // namespace

BufferPlan plan_buffers(const Topology& topology, ChannelLimits limits) {
  const int version = nccl_version();
  const Fabric fabric = find_fabric();
  const long all = version >= 22500 ? 64 : 32;
  const long most_ctas = nccl_setting("MAX_CTAS", limits.most > 0 ? limits.most : all);
  const long least_ctas = nccl_setting("MIN_CTAS", limits.least);
  const auto within = [&](long usual, long least, long most) {
    return std::clamp(std::max(std::min(usual, most), least), 1L, all);
  };
  const long channels = within(usual_channels(topology, fabric, all),
                               std::max(least_ctas, nccl_setting("MIN_NCHANNELS", 0)),
                               std::min(most_ctas, nccl_setting("MAX_NCHANNELS", all)));
  const long pair_channels = power_of_two(within(channels, nccl_setting("MIN_P2P_NCHANNELS", 1),
                                                 nccl_setting("MAX_P2P_NCHANNELS", all)));
  const bool all_nvlink =
      topology.hosts == 1 && (fabric.nvlink_channels > 0 || topology.ranks == 1);
  // The slowest peer sets the number for all. A V100 has at most two links to another.
  const long per_peer = topology.hosts > 1 ? nccl_setting("NCHANNELS_PER_NET_PEER", 2)
                        : all_nvlink && fabric.major >= 8 ? pair_channels
                                                          : 2;

  BufferPlan plan{};
  plan.connects_on_first_use = version >= 22200 && nccl_setting("RUNTIME_CONNECT", 1) != 0 &&
                               nccl_setting("CUMEM_ENABLE", 1) != 0;
  std::tie(plan.collective_stack, plan.send_stack) = kernel_stacks(version, fabric.major);
  plan.channels = static_cast<int>(channels);
  plan.channels_per_peer = static_cast<int>(std::min(power_of_two(per_peer), pair_channels));

  // A connection has a header, and a buffer for each of the three protocols.
  const size_t header = 4 * KiB;
  const size_t simple = nccl_setting("BUFFSIZE", 4 * MiB);
  const size_t others =
      nccl_setting("LL_BUFFSIZE", 512 * KiB) + nccl_setting("LL128_BUFFSIZE", 4800 * KiB);
  const bool receiver_reads = fabric.major == 8 && fabric.nvlink_channels > 0;
  if (fabric.has_peers) {
    plan.sending_end = in_pages(header + (receiver_reads ? simple : 0));
    plan.receiving_end = in_pages(header + others + (receiver_reads ? 0 : simple));
  }
  // Elsewhere the adapter cannot reach the card's memory, and the buffers are the host's.
  if (fabric.nvlink_channels > 0) plan.network_end = in_pages(simple + others);

  const size_t chunk = topology.hosts > 1 ? nccl_setting("P2P_NET_CHUNKSIZE", 128 * KiB)
                       : all_nvlink       ? nccl_setting("P2P_NVL_CHUNKSIZE", 512 * KiB)
                                          : nccl_setting("P2P_PCI_CHUNKSIZE", 128 * KiB);
  plan.shared = in_pages(pair_channels * 16 * std::min(chunk, simple / 8));

  if (version >= 21700 && fabric.major >= 9 && fabric.nvlink_channels > 0 &&
      topology.local_ranks > 2 && nccl_setting("NVLS_ENABLE", 1) != 0) {
    const long usual = fabric.major == 9 ? 16 : topology.hosts == 1 ? 24 : 32;
    const long nvls_channels = within(nccl_setting("NVLS_NCHANNELS", usual), least_ctas, most_ctas);
    const size_t buffer = version >= 22100 ? 8 * nccl_setting("NVLS_CHUNKSIZE", 128 * KiB) : simple;
    const size_t flags = version >= 22200 ? 0 : 2 * MiB;
    plan.nvls = in_pages((buffer + flags) * 2 * nvls_channels * topology.local_ranks);
  }
  return plan;
}

bool may_use_algorithm(const char* name) {
  const char* text = std::getenv("NCCL_ALGO");
  std::string list = "," + std::string(text ? text : "") + ",";
  // A list for each collective is not followed.
  if (list == ",," || list.find(':') != list.npos) return true;
  for (char& c : list) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const bool excludes = list[1] == '^';
  if (excludes) list[1] = ',';
  return (list.find("," + std::string(name) + ",") != list.npos) != excludes;
}

}  // namespace sim::libraries
