#include "shim/layers/torch_tensors.h"

#include "gpumem/format/data_types.h"

namespace gpumem::shim {
namespace {

// In c10::IValue. A tag that 2.9 added moved the list's from the first of these to the second.
constexpr ptrdiff_t kValueTag = 8;
constexpr uint32_t kTensorTag = 1;
constexpr uint32_t kListTags[] = {13, 14};
constexpr ptrdiff_t kListItems = 16;
// In c10::StorageImpl.
constexpr ptrdiff_t kStorageData = 16;
constexpr ptrdiff_t kStorageDevice = 40;
// In c10::TensorImpl. The field before its sizes has one word in newer releases, and two in older.
constexpr ptrdiff_t kTensorStorage = 16;
constexpr ptrdiff_t kTensorSizes[] = {56, 64};
// From the sizes on.
constexpr size_t kInlineSizes = 5;
constexpr size_t kMostSizes = 16;
constexpr ptrdiff_t kElements = 96;
constexpr ptrdiff_t kDataType = 104;
constexpr ptrdiff_t kDevice = 106;

}  // namespace

std::optional<TorchTensor::Storage> TorchTensor::storage() const {
  const auto* storage = field<const char*>(tensor_, kTensorStorage);
  if (storage == nullptr) return std::nullopt;
  const auto type = field<uint8_t>(storage, kStorageDevice);
  const format::Account index = field<uint8_t>(storage, kStorageDevice + 1);
  return Storage{field<uint64_t>(storage, kStorageData), type == 0 ? format::kPinned
                                                         : type == 1 && format::is_device(index)
                                                             ? index
                                                             : format::kAccounts};
}

uint64_t TorchTensor::block() const {
  const std::optional<Storage> own = storage();
  return own && format::is_device(own->place) ? own->address : 0;
}

std::optional<TorchTensor::Shape> TorchTensor::shape() const {
  const auto device = field<uint16_t>(field<const char*>(tensor_, kTensorStorage), kStorageDevice);
  for (const ptrdiff_t offset : kTensorSizes) {
    const char* start = tensor_ + offset;
    const auto count = field<uint64_t>(start, 0);
    if (count > kMostSizes || field<uint16_t>(start, kDevice) != device ||
        field<uint8_t>(start, kDevice + 2) != 1)
      continue;
    const std::span sizes(count > kInlineSizes ? field<const uint64_t*>(start, 8)
                                               : reinterpret_cast<const uint64_t*>(start + 8),
                          count);
    uint64_t elements = 1;
    for (const uint64_t size : sizes) elements *= size;
    const auto type = field<uint16_t>(start, kDataType);
    if (elements == field<uint64_t>(start, kElements))
      return Shape{type, sizes, elements * format::data_type(type).size};
  }
  return std::nullopt;
}

std::optional<TorchTensor> TorchValues::tensor_at(const char* value) {
  if (field<uint32_t>(value, kValueTag) != kTensorTag) return std::nullopt;
  return TorchTensor(field<const char*>(value, 0));
}

// Under either tag lies an object with virtual functions, whose class tells whether it is a list.
TorchValues TorchValues::list_at(const char* value) {
  const auto tag = field<uint32_t>(value, kValueTag);
  if (tag != kListTags[0] && tag != kListTags[1]) return {nullptr, nullptr};
  const auto* object = field<const char*>(value, 0);
  const auto* type = field<const char*>(field<const char*>(object, 0), -8);
  if (std::strcmp(field<const char*>(type, 8), "N3c106detail8ListImplE") != 0)
    return {nullptr, nullptr};
  return {field<const char*>(object, kListItems), field<const char*>(object, kListItems + 8)};
}

}  // namespace gpumem::shim
