// A growable array for code that runs inside the profiled program: it needs no C++ runtime, and
// reports a lack of memory in its return values instead of throwing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <span>
#include <type_traits>
#include <utility>

namespace gpumem {

template <class T>
class Vec {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Vec() = default;
  Vec(Vec&& other) noexcept { swap(other); }
  Vec& operator=(Vec&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Vec() {
    if (items_ != nullptr) std::free(items_);
  }

  [[nodiscard]] bool push(const T& item) {
    if (!reserve(size_ + 1)) return false;
    items_[size_++] = item;
    return true;
  }

  [[nodiscard]] bool append(std::span<const T> items) {
    if (!reserve(size_ + items.size())) return false;
    std::copy(items.begin(), items.end(), end());
    size_ += items.size();
    return true;
  }

  [[nodiscard]] bool resize(size_t size, const T& fill = T{}) {
    if (!reserve(size)) return false;
    if (size_ < size) std::fill(end(), items_ + size, T(fill));
    size_ = size;
    return true;
  }

  void truncate(size_t size) { size_ = std::min(size, size_); }

  void erase(size_t index) {
    std::copy(begin() + index + 1, end(), begin() + index);
    --size_;
  }

  // The caller now owns the items, which came from malloc.
  T* release() {
    size_ = capacity_ = 0;
    return std::exchange(items_, nullptr);
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return items_; }
  const T* data() const { return items_; }
  T& operator[](size_t index) { return items_[index]; }
  const T& operator[](size_t index) const { return items_[index]; }
  T& back() { return items_[size_ - 1]; }
  T* begin() { return items_; }
  T* end() { return items_ + size_; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }

 private:
  bool reserve(size_t size) {
    if (size <= capacity_ && items_ != nullptr) return true;
    const size_t capacity = std::max({size, 2 * capacity_, size_t{8}});
    void* grown = reallocarray(items_, capacity, sizeof(T));  // NOLINT(*-sizeof-expression)
    if (grown == nullptr) return false;
    items_ = static_cast<T*>(grown);
    capacity_ = capacity;
    return true;
  }

  void swap(Vec& other) noexcept {
    std::swap(items_, other.items_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  T* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace gpumem
