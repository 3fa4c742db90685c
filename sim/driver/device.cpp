#include "sim/driver/device.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "sim/driver/past_oom.h"
#include "sim/driver/pool.h"
#include "sim/driver/record.h"
#include "sim/usage/usage.h"

namespace sim {

Configuration::Configuration() {
  const char* spec = std::getenv("GPUMEM_SIMULATE");
  machine = parse_machine(spec ? spec : "h100", problem);
}

void Device::set_occupied(size_t bytes) {
  occupied = bytes;
  publish_usage(index, bytes);
}

bool Device::make_room(size_t bytes, bool may_be_tried_again) {
  if (bytes > free_bytes()) trim_pools(*this);
  if (bytes <= free_bytes()) return true;
  record_caveat(Caveat::context_size_assumed);
  constexpr size_t past_any_card = size_t{1} << 46;
  if (!goes_past_oom() || bytes > past_any_card ||
      (may_be_tried_again && is_first_try_of_a_pool(*this)))
    return false;
  is_past_its_end = true;
  return true;
}

void Device::out_of_memory() const {
  ++account().failed_allocations;
  fail(CUDA_ERROR_OUT_OF_MEMORY);
}

Device& device_at(CUdevice ordinal) {
  auto& devices = global<VisibleDevices>();
  require(ordinal >= 0 && std::cmp_less(ordinal, devices.size()), CUDA_ERROR_INVALID_DEVICE);
  return devices[ordinal];
}

Device* device_at(const CUmemLocation& location) {
  if (location.type == CU_MEM_LOCATION_TYPE_DEVICE) return &device_at(location.id);
  require(location.type == CU_MEM_LOCATION_TYPE_HOST ||
          (location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA && location.id == 0));
  return nullptr;
}

bool are_peers(const Device& a, const Device& b) { return &a != &b && a.profile->datacenter; }

Room::Room(Device& device, size_t bytes) : device_(&device), bytes_(bytes) {
  if (!device.make_room(bytes, true)) device.out_of_memory();
  device.set_occupied(device.occupied + bytes);
}

namespace api {

void cuDeviceGetCount(int* count) {
  deref(count) = static_cast<int>(global<VisibleDevices>().size());
}

void cuDeviceGet(CUdevice* device, int ordinal) { deref(device) = device_at(ordinal).ordinal; }

void cuDeviceGetName(char* name, int length, CUdevice device) {
  require(name && length > 0);
  std::snprintf(name, length, "%s", device_at(device).profile->name);
}

void cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice ordinal) {
  const Device& device = device_at(ordinal);
  std::memcpy(deref(uuid).bytes, uuid_of(*device.profile, device.index).data(), sizeof(CUuuid));
}

// A LUID exists only on Windows.
void cuDeviceGetLuid(char*, unsigned*, CUdevice device) {
  device_at(device);
  fail(CUDA_ERROR_NOT_SUPPORTED);
}

void cuDeviceTotalMem_v2(size_t* bytes, CUdevice device) {
  deref(bytes) = device_at(device).profile->capacity;
}

void cuDeviceTotalMem(unsigned* bytes, CUdevice device) {
  deref(bytes) = std::min<uint64_t>(device_at(device).profile->capacity, UINT32_MAX);
}

void cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  require(which > 0 && which < CU_DEVICE_ATTRIBUTE_MAX);
  deref(value) = device_at(device).attribute(which);
}

void cuDeviceComputeCapability(int* major, int* minor, CUdevice device) {
  deref(major) = device_at(device).profile->architecture.major;
  deref(minor) = device_at(device).profile->architecture.minor;
}

void cuDeviceGetPCIBusId(char* text, int length, CUdevice device) {
  require(text && length > 0);
  std::snprintf(text, length, "0000:%02X:00.0",
                device_at(device).attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID));
}

void cuDeviceGetByPCIBusId(CUdevice* result, const char* text) {
  const std::optional<long> bus = pci_bus_in(&deref(text));
  require(bus.has_value());
  for (const Device& device : global<VisibleDevices>()) {
    if (device.attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) != bus) continue;
    deref(result) = device.ordinal;
    return;
  }
  fail(CUDA_ERROR_INVALID_DEVICE);
}

void cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  deref(can) = are_peers(device_at(device), device_at(peer));
}

void cuDeviceGetP2PAttribute(int* value, CUdevice_P2PAttribute which, CUdevice from, CUdevice to) {
  require(from != to, CUDA_ERROR_INVALID_DEVICE);
  const bool peers = are_peers(device_at(from), device_at(to));
  deref(value) = peers && (which == CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED ||
                           which == CU_DEVICE_P2P_ATTRIBUTE_CUDA_ARRAY_ACCESS_SUPPORTED);
}

// Execution affinity needs MPS, which is off.
void cuDeviceGetExecAffinitySupport(int* supported, CUexecAffinityType, CUdevice device) {
  device_at(device);
  deref(supported) = 0;
}

}  // namespace api
}  // namespace sim
