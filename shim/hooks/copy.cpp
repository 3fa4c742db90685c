// Copies and memsets. They change no figure. They go into the placement log while that is on, and
// where the program reads a device's memory is noted: its results may steer what it allocates.
#include "shim/hooks/hook.h"
#include "shim/hooks/placing.h"
#include "shim/hooks/uses.h"
#include "shim/ledger/array_size.h"
#include "shim/process/caller.h"

namespace gpumem::shim {
namespace {

using format::Account;

// An address that the call does not say the kind of.
struct Unified {
  CUdeviceptr address;
};

// Nothing for an address that the driver does not know.
std::optional<Account> ask_place(CUdeviceptr address) {
  CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                  CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  unsigned type = 0;
  unsigned managed = 0;
  int ordinal = -1;
  void* answers[] = {&type, &managed, &ordinal};
  const RelaxedCaptureMode relaxed;
  if (driver.cuPointerGetAttributes(3, wanted, answers, address) != CUDA_SUCCESS)
    return kUnknownDevice;
  if (managed != 0) return format::kManaged;
  if (type == 0) return std::nullopt;
  return type == CU_MEMORYTYPE_HOST ? format::kHost : account_of(ordinal);
}

Account place_of(const void* /*host*/) { return format::kHost; }
Account place_of(Unified pointer) { return ask_place(pointer.address).value_or(format::kHost); }
Account place_of(CUdeviceptr address) { return ask_place(address).value_or(kUnknownDevice); }

// One that we do not know is a level of a mipmapped array, or a graphics API's.
Account place_of(CUarray array) {
  std::optional<Account> account;
  with_process([&](Process& process) {
    account = process.ledger.account_of({Space::array, key_of(array)});
  });
  return account && format::is_device(*account) ? *account : current_context().device;
}

Account place_of(CUmemorytype type, CUdeviceptr address, CUarray array) {
  switch (type) {
    case CU_MEMORYTYPE_HOST: return format::kHost;
    case CU_MEMORYTYPE_ARRAY: return place_of(array);
    case CU_MEMORYTYPE_UNIFIED: return place_of(Unified{address});
    default: return place_of(address);
  }
}

Account place_of(const CUmemcpy3DOperand& end) {
  return end.type == CU_MEMCPY_OPERAND_TYPE_ARRAY ? place_of(end.op.array.array)
                                                  : place_of(Unified{end.op.ptr.ptr});
}

// A call's stream is its last argument, if it has one at all.
CUstream stream_among(auto real, auto... rest) {
  const auto last = std::get<sizeof...(rest)>(std::tuple(CUstream{}, rest...));
  return real.stream(last);
}

[[gnu::noinline]] void place_copy(Account to, Account from, uint64_t bytes, CUstream stream) {
  const bool on_host = to == format::kHost && from == format::kHost;
  place({.operation = format::Operation::copy,
         .device = on_host ? format::kHost : stream_device(stream),
         .bytes = bytes,
         .from = from,
         .to = to},
        stream);
}

// `is_read_back()` may ask the driver, so it is called only once there can be results to read.
void note_read_back(CUresult result, auto is_read_back) {
  const Process* known = existing_process();
  if (result == CUDA_SUCCESS && known != nullptr && known->recorder.has_launched() &&
      is_read_back())
    record_read_back();
}

bool is_to_host(Unified to, Unified from) {
  return place_of(to) == format::kHost && place_of(from) != format::kHost;
}
bool is_to_host(auto to, auto /*from*/) { return std::is_same_v<decltype(to), void*>; }

uint64_t device_address(const void* /*host_or_array*/) { return 0; }
uint64_t device_address(CUdeviceptr address) { return address; }
uint64_t device_address(Unified pointer) { return pointer.address; }

const void* host_address(const void* host) { return host; }
const void* host_address(CUarray /*array*/) { return nullptr; }
const void* host_address(CUdeviceptr /*address*/) { return nullptr; }
const void* host_address(Unified pointer) {
  return place_of(pointer) == format::kHost ? reinterpret_cast<const void*>(pointer.address)
                                            : nullptr;
}

void note_copy_uses(CUresult result, uint64_t to, uint64_t from = 0) {
  const uint64_t ends[] = {to, from};
  if (is_advised(result)) note_uses(format::WorkKind::copy, ends);
}

CUresult copied(CUresult result, auto to, auto from, uint64_t bytes, CUstream stream) {
  note_copy_uses(result, device_address(to), device_address(from));
  if (const void* host = is_advised(result) ? host_address(from) : nullptr)
    note_upload(host, bytes);
  note_read_back(result, [&] { return is_to_host(to, from); });
  if (is_placed(result, stream)) place_copy(place_of(to), place_of(from), bytes, stream);
  return result;
}

CUresult copy_unified(auto real, CUdeviceptr to, CUdeviceptr from, size_t bytes, auto... rest) {
  return copied(real(to, from, bytes, rest...), Unified{to}, Unified{from}, bytes,
                stream_among(real, rest...));
}

CUresult copy_linear(auto real, auto to, auto from, auto bytes, auto... stream) {
  return copied(real(to, from, bytes, stream...), to, from, bytes, stream_among(real, stream...));
}

CUresult copy_peer(auto real, CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                   CUcontext from_context, size_t bytes, auto... stream) {
  return copied(real(to, to_context, from, from_context, bytes, stream...), to, from, bytes,
                stream_among(real, stream...));
}

CUresult copy_to_array(auto real, CUarray to, auto offset, auto from, auto bytes, auto... stream) {
  return copied(real(to, offset, from, bytes, stream...), to, from, bytes,
                stream_among(real, stream...));
}

CUresult copy_from_array(auto real, auto to, CUarray from, auto offset, auto bytes,
                         auto... stream) {
  return copied(real(to, from, offset, bytes, stream...), to, from, bytes,
                stream_among(real, stream...));
}

CUresult copy_between_arrays(auto real, CUarray to, auto to_offset, CUarray from, auto from_offset,
                             auto bytes) {
  return copied(real(to, to_offset, from, from_offset, bytes), to, from, bytes, stream_among(real));
}

void note_described_uses(const auto& copy) {
  note_copy_uses(CUDA_SUCCESS, copy.dstDevice, copy.srcDevice);
  const void* host = copy.srcMemoryType == CU_MEMORYTYPE_HOST ? copy.srcHost
                     : copy.srcMemoryType == CU_MEMORYTYPE_UNIFIED
                         ? host_address(Unified{copy.srcDevice})
                         : nullptr;
  // A table of pointers may go as one column, but hardly as a volume.
  if (requires { copy.Depth; } || host == nullptr) return;
  for (uint64_t row = copy.srcY; row < copy.srcY + copy.Height; ++row)
    note_upload(static_cast<const char*>(host) + row * copy.srcPitch + copy.srcXInBytes,
                copy.WidthInBytes);
}

CUresult copy_described(auto real, const auto* copy, auto... given) {
  const CUresult result = real(copy, given...);
  CUstream stream = stream_among(real, given...);
  if (is_advised(result)) note_described_uses(*copy);
  note_read_back(result, [&] {
    return copy->dstMemoryType == CU_MEMORYTYPE_UNIFIED
               ? place_of(Unified{copy->dstDevice}) == format::kHost
               : copy->dstMemoryType == CU_MEMORYTYPE_HOST;
  });
  if (!is_placed(result, stream)) return result;
  uint64_t bytes = uint64_t{copy->WidthInBytes} * copy->Height;
  if constexpr (requires { copy->Depth; }) bytes *= copy->Depth;
  place_copy(place_of(copy->dstMemoryType, copy->dstDevice, copy->dstArray),
             place_of(copy->srcMemoryType, copy->srcDevice, copy->srcArray), bytes, stream);
  return result;
}

CUresult copy_batch(auto real, CUdeviceptr* to, CUdeviceptr* from, size_t* bytes, size_t count,
                    auto... rest) {
  const CUresult result = real(to, from, bytes, count, rest...);
  CUstream stream = stream_among(real, rest...);
  for (size_t index = 0; result == CUDA_SUCCESS && index < count; ++index)
    copied(result, Unified{to[index]}, Unified{from[index]}, bytes[index], stream);
  return result;
}

// A box's extent is in its array's elements, or else in bytes.
void place_box(const CUDA_MEMCPY3D_BATCH_OP& box, CUstream stream) {
  CUDA_ARRAY3D_DESCRIPTOR shape{0, 0, 0, CU_AD_FORMAT_UNSIGNED_INT8, 1, 0};
  for (const CUmemcpy3DOperand* end : {&box.src, &box.dst}) {
    const RelaxedCaptureMode relaxed;
    if (end->type == CU_MEMCPY_OPERAND_TYPE_ARRAY)
      driver.cuArray3DGetDescriptor_v2(&shape, end->op.array.array);
  }
  shape = {box.extent.width, box.extent.height, box.extent.depth,
           shape.Format,     shape.NumChannels, 0};
  place_copy(place_of(box.dst), place_of(box.src), array_size(shape, 1).value_or(0), stream);
}

void note_box_uses(CUresult result, const CUDA_MEMCPY3D_BATCH_OP& box) {
  note_copy_uses(result, box.dst.op.ptr.ptr, box.src.op.ptr.ptr);
}

bool ends_on_host(const CUDA_MEMCPY3D_BATCH_OP& box) { return place_of(box.dst) == format::kHost; }

CUresult copy_boxes(auto real, size_t count, CUDA_MEMCPY3D_BATCH_OP* boxes, auto... rest) {
  const CUresult result = real(count, boxes, rest...);
  CUstream stream = stream_among(real, rest...);
  note_read_back(result, [&] { return std::any_of(boxes, boxes + count, ends_on_host); });
  for (size_t index = 0; is_advised(result) && index < count; ++index)
    note_box_uses(result, boxes[index]);
  for (size_t index = 0; is_placed(result, stream) && index < count; ++index)
    place_box(boxes[index], stream);
  return result;
}

CUresult copy_box(auto real, CUDA_MEMCPY3D_BATCH_OP* box, unsigned long long flags,
                  CUstream stream) {
  const CUresult result = real(box, flags, stream);
  note_read_back(result, [&] { return ends_on_host(*box); });
  if (is_advised(result)) note_box_uses(result, *box);
  if (is_placed(result, real.stream(stream))) place_box(*box, real.stream(stream));
  return result;
}

CUresult was_set(CUresult result, CUdeviceptr address, uint64_t bytes, CUstream stream) {
  note_copy_uses(result, address);
  if (!is_placed(result, stream)) return result;
  place({.operation = format::Operation::memset,
         .device = stream_device(stream),
         .bytes = bytes,
         .to = place_of(address)},
        stream);
  return result;
}

CUresult set_linear(auto real, auto address, auto value, auto count, auto... stream) {
  return was_set(real(address, value, count, stream...), address, sizeof value * count,
                 stream_among(real, stream...));
}

CUresult set_rows(auto real, auto address, auto pitch, auto value, auto width, auto height,
                  auto... stream) {
  return was_set(real(address, pitch, value, width, height, stream...), address,
                 sizeof value * width * height, stream_among(real, stream...));
}

}  // namespace
}  // namespace gpumem::shim

GPUMEM_COPY_HOOKS(GPUMEM_DEFINE_HOOK)
