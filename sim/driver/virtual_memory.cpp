// Address reservations, physical allocations and the mappings between them. A physical allocation
// is a shared mapping of the host's, and cuMemMap makes an alias of it.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <span>

#include "sim/driver/block.h"
#include "sim/driver/results.h"
#include "sim/driver/shareable.h"
#include "sim/driver/uploads.h"

namespace sim {
namespace {

struct Physical : Object {
  ~Physical() override {
    if (contents) munmap(contents, size);
    if (descriptor >= 0) close(descriptor);
  }

  CUmemAllocationProp properties{};
  size_t size = 0;
  Device* device = nullptr;
  void* contents = nullptr;
  bool written = false;
  bool imported = false;
  int descriptor = -1;  // only once exported: programs make thousands of these
  Room room;
  Charge charge;

  // Mappings share ownership. So do the program's handles, through `self`.
  std::shared_ptr<Physical> self;
  int handles = 0;
};

struct Reservations : std::map<CUdeviceptr, size_t> {};

Physical& physical_at(CUmemGenericAllocationHandle handle) {
  Physical& physical = get<Physical>(bytes_at(handle), CUDA_ERROR_INVALID_VALUE);
  require(physical.handles > 0);
  return physical;
}

CUmemGenericAllocationHandle retain(const std::shared_ptr<Physical>& physical) {
  physical->self = physical;
  ++physical->handles;
  return physical->as<CUmemGenericAllocationHandle>();
}

void* map_contents(size_t size, int descriptor) {
  const int flags = MAP_SHARED | MAP_NORESERVE | (descriptor < 0 ? MAP_ANONYMOUS : 0);
  void* contents = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  require(contents != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  madvise(contents, size, MADV_DONTDUMP);
  return contents;
}

void alias(const Physical& physical, CUdeviceptr address, size_t size) {
  // With an old size of 0, mremap maps the same pages a second time.
  require(mremap(physical.contents, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, bytes_at(address)) !=
              MAP_FAILED,
          CUDA_ERROR_OUT_OF_MEMORY);
}

// Moves the contents into a file that another process can map.
void make_shareable(Physical& physical) {
  physical.descriptor = create_shareable(Label::Type::memory, physical.size, physical.device);
  void* contents = map_contents(physical.size, physical.descriptor);
  if (physical.written) std::memcpy(contents, physical.contents, physical.size);
  munmap(std::exchange(physical.contents, contents), physical.size);
  physical.written = true;
  for (const auto& [address, block] : global<Blocks>()) {
    if (block.source.get() == &physical) alias(physical, address, block.size);
  }
}

Block& mapping_containing(CUdeviceptr address) {
  Block& block = deref(block_containing(address));
  require(block.kind == Kind::mapping);
  return block;
}

// The whole mappings that make up a range exactly.
std::vector<Block*> mappings_in(CUdeviceptr address, size_t size) {
  require(size > 0);
  std::vector<Block*> mappings;
  while (size > 0) {
    Block& block = mapping_containing(address);
    require(block.address == address && block.size <= size);
    mappings.push_back(&block);
    address += block.size;
    size -= block.size;
  }
  return mappings;
}

// Adjacent reservations may be mapped as one.
bool reserved(CUdeviceptr address, size_t size) {
  const auto& reservations = global<Reservations>();
  for (const CUdeviceptr end = plus(address, size); address < end;) {
    auto after = reservations.upper_bound(address);
    if (after == reservations.begin()) return false;
    const auto [start, length] = *--after;
    if (start + length <= address) return false;
    address = start + length;
  }
  return true;
}

Device* check_properties(const CUmemAllocationProp& properties) {
  require(properties.type == CU_MEM_ALLOCATION_TYPE_PINNED);
  return device_at(properties.location);
}

}  // namespace

namespace api {

void cuMemGetAllocationGranularity(size_t* result, const CUmemAllocationProp* properties,
                                   CUmemAllocationGranularity_flags) {
  check_properties(deref(properties));
  deref(result) = granularity;
}

void cuMemAddressReserve(CUdeviceptr* pointer, size_t size, size_t alignment, CUdeviceptr hint,
                         unsigned long long flags) {
  CUdeviceptr& result = deref(pointer);
  require(size > 0 && size % page_size() == 0 && hint % page_size() == 0 && flags == 0);
  require((alignment & (alignment - 1)) == 0);
  const CUdeviceptr address = map_aligned(size, std::max(alignment, granularity), PROT_NONE, hint);
  require(address, CUDA_ERROR_OUT_OF_MEMORY);
  global<Reservations>()[address] = size;
  result = address;
}

void cuMemAddressFree(CUdeviceptr address, size_t size) {
  auto& reservations = global<Reservations>();
  const auto found = reservations.find(address);
  require(found != reservations.end() && found->second == size && !overlaps_block(address, size));
  munmap(bytes_at(address), size);
  reservations.erase(found);
}

void cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                 const CUmemAllocationProp* properties, unsigned long long flags) {
  Device* device = check_properties(deref(properties));
  require(handle && size > 0 && size % granularity == 0 && flags == 0);
  require(properties->requestedHandleTypes <= CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
          CUDA_ERROR_NOT_SUPPORTED);
  const auto physical = std::make_shared<Physical>();
  physical->properties = *properties;
  physical->size = size;
  physical->device = device;
  physical->written = !device;
  if (device) physical->room = Room(*device, size);
  physical->contents = map_contents(size, -1);
  physical->charge = Charge(device ? device->account() : books().pinned, size);
  give(handle, retain(physical));
}

void cuMemRelease(CUmemGenericAllocationHandle handle) {
  Physical& physical = physical_at(handle);
  if (--physical.handles == 0) std::exchange(physical.self, nullptr).reset();
}

void cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  auto& result = deref(handle);
  result =
      retain(std::static_pointer_cast<Physical>(mapping_containing(address_of(address)).source));
}

void cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                            CUmemGenericAllocationHandle handle) {
  deref(properties) = physical_at(handle).properties;
}

void cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
              unsigned long long flags) {
  Physical& physical = physical_at(handle);
  require(offset == 0, CUDA_ERROR_NOT_SUPPORTED);
  require(flags == 0 && size > 0 && size <= physical.size && (address | size) % granularity == 0);
  require(reserved(address, size) && !overlaps_block(address, size));
  alias(physical, address, size);
  Block block(Kind::mapping, size, physical.device,
              physical.device ? Residence::device : Residence::host);
  block.address = address;
  block.flags = physical.properties.requestedHandleTypes;
  block.written = &physical.written;
  block.source = physical.self;
  add_block(std::move(block), nullptr);
  if (physical.imported && !physical.charge)
    physical.charge = Charge(books().imported, physical.size);
}

void cuMemUnmap(CUdeviceptr address, size_t size) {
  const auto mappings = mappings_in(address, size);
  require(mmap(bytes_at(address), size, PROT_NONE,
               MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED,
          CUDA_ERROR_OUT_OF_MEMORY);
  for (const Block* block : mappings) free_block(*block);
  forget_uploads({address, size});
}

void cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* list, size_t count) {
  require(count > 0);
  for (Block* block : mappings_in(address, size)) {
    for (const CUmemAccessDesc& entry : std::span(&deref(list), count)) {
      const Device* device = device_at(entry.location);
      require(device || !block->device, CUDA_ERROR_NOT_SUPPORTED);
      block->access[device] = entry.flags;
    }
  }
}

void cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location, CUdeviceptr address) {
  deref(flags) = mapping_containing(address).access[device_at(deref(location))];
}

void cuMemExportToShareableHandle(void* result, CUmemGenericAllocationHandle handle,
                                  CUmemAllocationHandleType type, unsigned long long flags) {
  Physical& physical = physical_at(handle);
  int& descriptor = deref(static_cast<int*>(result));
  require(flags == 0 && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
          physical.properties.requestedHandleTypes == type && !physical.imported);
  if (physical.descriptor < 0) make_shareable(physical);
  note_readable_memory(Residence::device);
  descriptor = fcntl(physical.descriptor, F_DUPFD_CLOEXEC, 0);
  require(descriptor >= 0, CUDA_ERROR_OPERATING_SYSTEM);
}

void cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shareable,
                                    CUmemAllocationHandleType type) {
  auto& result = deref(handle);
  require(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_NOT_SUPPORTED);
  const Label label = read_label(descriptor_in(shareable), Label::Type::memory);
  const auto physical = std::make_shared<Physical>();
  physical->properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  physical->properties.requestedHandleTypes = type;
  physical->properties.location = location_of(label);
  physical->device = device_at(physical->properties.location);
  physical->size = label.size;
  physical->contents = map_contents(label.size, descriptor_in(shareable));
  physical->written = physical->imported = true;
  result = retain(physical);
}

}  // namespace api
}  // namespace sim
