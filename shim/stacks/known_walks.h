// The words that earlier walks of one thread's stack read, and where. A walk depends on nothing
// else, so a stack that has those words in those places is the same stack. Comparing them needs no
// rule, and no read has to wait for the one before.
//
// They form a tree. A branch has the reads of one walk, from the first that gave another word.
#pragma once

#include <optional>

#include "gpumem/base/flat_map.h"

namespace gpumem::shim {

[[gnu::no_sanitize_address]] inline uintptr_t word_at(uintptr_t address) {
  return *reinterpret_cast<const uintptr_t*>(address);
}

// No two of a thread's walks have the same, unless they gave the same stack.
enum class WalkId : uint64_t { none = 0 };

class KnownWalks {
 public:
  // The walk that would begin at this frame. If there is none, the caller walks, and tells of each
  // read in turn.
  [[gnu::always_inline]] WalkId find(uintptr_t frame) {
    fork_ = {kRoot, frame};
    shared_ = 0;
    for (const Branch* branch = nullptr; (branch = branch_at(fork_)) != nullptr;) {
      const Read* first = &reads_[branch->first];
      const Read* end = first + branch->count;
      const Read* read = first;
      while (read != end && word_at(frame + read->offset) == read->word) ++read;
      if (read == end) return WalkId{forgotten_ + branch->number + 1};
      shared_ += read - first;
      fork_ = {static_cast<uint32_t>(read - reads_.data()), word_at(frame + read->offset)};
    }
    return WalkId::none;
  }

  // These follow a find() that gave none.
  void begin();
  void note_read(uintptr_t offset, uintptr_t word) {
    if (shared_ > 0) return void(--shared_);
    is_whole_ &= offset <= UINT32_MAX && reads_.push({word, static_cast<uint32_t>(offset)});
  }
  // Only if the walk has succeeded. None without memory.
  WalkId finish();

  // A walk has the number that it was last given, if any.
  std::optional<uint32_t> number(WalkId walk) const {
    const uint64_t index = index_of(walk);
    return index < numbers_.size() ? numbers_[index] : std::nullopt;
  }
  void give_number(WalkId walk, uint32_t number) {
    if (index_of(walk) < numbers_.size()) numbers_[index_of(walk)] = number;
  }

  void forget();

 private:
  static constexpr uint32_t kRoot = UINT32_MAX;

  struct [[gnu::packed]] Read {
    uintptr_t word;
    uint32_t offset;  // from the first frame
  };
  // That read gave this word instead. At the root the word is the first frame's address.
  struct Fork {
    uint32_t read;
    uintptr_t word;

    uint64_t key() const { return word + read * 0xc2b2ae3d27d4eb4f; }
  };
  struct Branch {
    uint32_t fork;  // its read, which with the key settles the word
    uint32_t first;
    uint32_t count;
    uint32_t number;
  };

  [[gnu::always_inline]] const Branch* branch_at(Fork fork) const {
    const Branch* branch = branches_.find(fork.key());
    return branch != nullptr && branch->fork == fork.read ? branch : nullptr;
  }
  uint64_t index_of(WalkId walk) const { return static_cast<uint64_t>(walk) - 1 - forgotten_; }

  Vec<Read> reads_;
  FlatMap<Branch> branches_;
  Vec<std::optional<uint32_t>> numbers_;
  uint64_t forgotten_ = 0;  // walks
  uint32_t kept_ = 0;       // the reads that are some branch's

  // Of the walk that is being made.
  Fork fork_ = {};
  size_t shared_ = 0;  // its reads before the fork
  bool is_whole_ = false;
};

}  // namespace gpumem::shim
