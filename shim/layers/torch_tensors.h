// Reads the tensors among an operator's arguments and results. The layouts are private, and are
// those of the releases that TorchLibrary accepts.
#pragma once

#include <optional>
#include <span>

#include "gpumem/format/accounts.h"
#include "shim/loader/foreign.h"

namespace gpumem::shim {

// A c10::TensorImpl.
class TorchTensor {
 public:
  explicit TorchTensor(const void* tensor) : tensor_(static_cast<const char*>(tensor)) {}

  struct Storage {
    uint64_t address;
    format::Account place;  // a device, kHost, or kAccounts
  };
  std::optional<Storage> storage() const;
  // Of its storage, if that is on a GPU, or else 0.
  uint64_t block() const;

  struct Shape {
    uint16_t data_type;  // a c10::ScalarType
    std::span<const uint64_t> sizes;
    uint64_t bytes;  // 0 if the type is unknown
  };
  // Only for one on a GPU. Nothing if its fields do not bear out the layout.
  std::optional<Shape> shape() const;

 private:
  const char* tensor_;
};

// A row of c10::IValue.
class TorchValues {
 public:
  static constexpr size_t kValueSize = 16;

  TorchValues(const char* first, const char* end) : first_(first), end_(end) {}

  std::optional<TorchTensor> first_tensor() const {
    return first_ != end_ ? tensor_at(first_) : std::nullopt;
  }
  // Those within lists too.
  template <class Visit>
  void each_tensor(Visit visit) const {
    for (const char* value = first_; value < end_; value += kValueSize) {
      if (const std::optional<TorchTensor> tensor = tensor_at(value)) visit(*tensor);
      const TorchValues list = list_at(value);
      for (const char* item = list.first_; item < list.end_; item += kValueSize) {
        if (const std::optional<TorchTensor> tensor = tensor_at(item)) visit(*tensor);
      }
    }
  }

 private:
  static std::optional<TorchTensor> tensor_at(const char* value);
  static TorchValues list_at(const char* value);

  const char* first_;
  const char* end_;
};

}  // namespace gpumem::shim
