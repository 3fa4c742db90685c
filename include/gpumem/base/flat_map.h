// A hash map from addresses and handles to small values: open addressing, linear probing, and no
// tombstones. Inserting or erasing moves other values.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "gpumem/base/vec.h"

namespace gpumem {

template <class T>
uint64_t key_of(T* handle) {
  return reinterpret_cast<uintptr_t>(handle);
}

// Every key but UINT64_MAX may be used.
template <class Value>
class FlatMap {
 public:
  Value* find(uint64_t key) {
    if (size_ == 0) return nullptr;
    Slot& slot = slots_[probe(key)];
    return slot.key == kEmpty ? nullptr : &slot.value;
  }

  const Value* find(uint64_t key) const { return const_cast<FlatMap*>(this)->find(key); }

  // For a large map, some time before the key is used.
  void prefetch(uint64_t key) const {
    if (size_ > 0) __builtin_prefetch(&slots_[home(key)]);
  }

  // The value under `key`, and whether it was added just now. Null without memory.
  std::pair<Value*, bool> emplace(uint64_t key) {
    if (key == kEmpty || (3 * size_ >= slots_.size() && !grow())) return {nullptr, false};
    Slot& slot = slots_[probe(key)];
    if (slot.key == key) return {&slot.value, false};
    slot = {key, {}};
    ++size_;
    return {&slot.value, true};
  }

  // Null without memory.
  Value* set(uint64_t key, const Value& value) {
    Value* stored = emplace(key).first;
    if (stored != nullptr) *stored = value;
    return stored;
  }

  void erase(uint64_t key) {
    if (const Value* value = find(key)) erase(value);
  }

  // `value` came from find(), and nothing has moved since.
  void erase(const Value* value) {
    const auto offset =
        reinterpret_cast<uintptr_t>(value) - reinterpret_cast<uintptr_t>(slots_.data());
    size_t hole = offset / sizeof(Slot);
    // Pull back each follower that the hole would cut off from its home.
    for (size_t next = (hole + 1) & mask(); slots_[next].key != kEmpty;
         next = (next + 1) & mask()) {
      if (((next - home(slots_[next].key)) & mask()) >= ((next - hole) & mask())) {
        slots_[hole] = slots_[next];
        hole = next;
      }
    }
    slots_[hole].key = kEmpty;
    --size_;
  }

  // `doomed(key, value)` may be asked again about an entry that it kept.
  template <class Predicate>
  void erase_if(Predicate doomed) {
    for (Slot& slot : slots_) {
      while (slot.key != kEmpty && doomed(slot.key, slot.value)) erase(&slot.value);
    }
  }

  template <class Visit>
  void for_each(Visit visit) {
    for (Slot& slot : slots_) {
      if (slot.key != kEmpty) visit(slot.key, slot.value);
    }
  }

  void clear() {
    if (size_ == 0) return;
    for (Slot& slot : slots_) slot.key = kEmpty;
    size_ = 0;
  }

  size_t size() const { return size_; }

 private:
  static constexpr uint64_t kEmpty = UINT64_MAX;
  struct Slot {
    uint64_t key = kEmpty;
    Value value{};
  };

  size_t mask() const { return slots_.size() - 1; }
  size_t home(uint64_t key) const { return (key ^ key >> 21) * 0x9e3779b97f4a7c15 >> shift_; }

  // Where the key is, or else the empty slot where it would go.
  size_t probe(uint64_t key) const {
    size_t index = home(key);
    while (slots_[index].key != key && slots_[index].key != kEmpty) index = (index + 1) & mask();
    return index;
  }

  [[gnu::noinline]] bool grow() {
    Vec<Slot> old;
    if (!old.resize(std::max(size_t{16}, 2 * slots_.size()))) return false;
    std::swap(old, slots_);
    shift_ = 64 - std::countr_zero(slots_.size());
    for (const Slot& slot : old) {
      if (slot.key != kEmpty) slots_[probe(slot.key)] = slot;
    }
    return true;
  }

  Vec<Slot> slots_;
  size_t size_ = 0;
  int shift_ = 63;
};

}  // namespace gpumem
