// The room that pools hold, and the blocks that draw on it.
#include <algorithm>

#include "sim/driver/pool.h"

namespace sim {
namespace {

constexpr size_t growth_step = 32 * MiB;

struct Backings : std::vector<Backing*> {};
struct GraphBackings : std::map<const Device*, std::shared_ptr<Backing>> {};

// One block's share of a backing.
class Use {
 public:
  Use(std::shared_ptr<Backing> backing, size_t bytes, std::shared_ptr<void> keep)
      : backing_(std::move(backing)), bytes_(bytes), keep_(std::move(keep)) {
    backing_->used += bytes_;
    backing_->used_high = std::max(backing_->used_high, backing_->used);
  }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() { backing_->used -= bytes_; }

 private:
  std::shared_ptr<Backing> backing_;
  size_t bytes_;
  std::shared_ptr<void> keep_;
};

}  // namespace

Backing::Backing(Device* device) : device(device) { global<Backings>().push_back(this); }

Backing::~Backing() {
  trim(0);
  std::erase(global<Backings>(), this);
}

bool Backing::reserve(size_t bytes) {
  if (bytes <= reserved) return true;
  size_t wanted = round_up(bytes, growth_step);
  if (device) {
    if (wanted - reserved > device->free_bytes()) {
      // Near the end of the card: give up the slack first, so that make_room cannot change it.
      wanted = round_up(bytes, granularity);
      trim(0);
      if (!device->make_room(wanted - reserved)) return false;
    }
    device->set_occupied(device->occupied + (wanted - reserved));
  } else if (bytes > SIZE_MAX / 2) {
    return false;
  }
  reserved = wanted;
  reserved_high = std::max(reserved_high, reserved);
  return true;
}

void Backing::trim(size_t keep) {
  const size_t kept =
      std::min<size_t>(reserved, round_up(std::max<size_t>(used, keep), growth_step));
  if (device) device->set_occupied(device->occupied - (reserved - kept));
  reserved = kept;
}

Device* backing_device(const CUmemPoolProps& properties) {
  if (properties.allocType == CU_MEM_ALLOCATION_TYPE_MANAGED) {
    if (properties.location.type != CU_MEM_LOCATION_TYPE_NONE) device_at(properties.location);
    return nullptr;
  }
  require(properties.allocType == CU_MEM_ALLOCATION_TYPE_PINNED);
  return device_at(properties.location);
}

Block& add_pooled_block(const CUmemPoolProps& properties, const std::shared_ptr<Backing>& backing,
                        size_t size, CUdeviceptr address, std::shared_ptr<void> keep) {
  Block block(address ? Kind::graph : Kind::pooled, size, backing->device);
  Account* account = nullptr;
  if (backing->device) {
    account = &backing->device->account();
  } else if (properties.allocType == CU_MEM_ALLOCATION_TYPE_MANAGED) {
    block.residence = Residence::managed;
    account = &books().managed;
  } else {
    block.residence = Residence::host;
    account = &books().pinned;
  }
  block.address = address;
  block.flags = properties.handleTypes;
  block.source = std::make_shared<Use>(backing, pooled_size(size), std::move(keep));
  return add_block(std::move(block), account);
}

const std::shared_ptr<Backing>& graph_backing(Device* device) {
  auto& backing = global<GraphBackings>()[device];
  if (!backing) {
    backing = std::make_shared<Backing>(device);
    backing->release_threshold = UINT64_MAX;
  }
  return backing;
}

void trim_pools(const Device& device) {
  for (Backing* backing : global<Backings>()) {
    if (backing->device == &device) backing->trim(0);
  }
}

void release_pool_excess() {
  for (Backing* backing : global<Backings>()) backing->trim(backing->release_threshold);
}

}  // namespace sim
