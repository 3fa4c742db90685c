// Which of PyTorch's blocks are a KV cache, and what they add up to. A block shows that it is one
// only after it was allocated, and by then it may have been part of a peak. The figures are kept in
// the summary, so they do not depend on the log. Callers hold the process's lock.
#pragma once

#include "shim/ledger/ledger.h"

namespace gpumem::shim {

class KvCache {
 public:
  KvCache(Recorder& recorder, Ledger& ledger) : recorder_(recorder), ledger_(ledger) {}

  // Before the ledger enters or removes a block, so that the two wait for memory at the same time.
  void expect_block(uint64_t address) const { blocks_.prefetch(address); }
  // After the ledger has entered the block. `size` is without the pool's slack.
  void add_block(uint64_t address, uint64_t size, format::Account device, bool has_layer);
  void remove_block(uint64_t address);
  uint64_t births() const { return births_; }

  // One tensor of a cache, in the words that kv_caches.py writes.
  struct Tensor {
    uint64_t address;  // of its storage
    uint64_t size;     // of that, where it may lie outside the pool
    uint64_t layer;    // 0 for the one that it was allocated in
    uint64_t bytes_per_token;
  };
  // `is_whole` if their bytes for a token are known, and no tensor is missing. A block that has no
  // layer at all goes to `model`.
  void note_tensors(std::span<const Tensor> tensors, bool is_whole, format::LayerId model);

  // An operator at that place in the program gave this block while the model was decoding. A place
  // that has made a part of the cache will make the next, which then needs no look from Python.
  void note_result(uint64_t address, uint64_t place, uint64_t births_before);
  // Whether a block has turned out to be the cache's, since the last asking, that was not foreseen.
  bool take_surprise() { return std::exchange(was_surprised_, false); }

  // A cache that cannot be followed shows a call's new blocks only when the next call gets them.
  void begin_call(bool decodes, bool is_blind);
  void see_again() { begin_call(true, false); }

  // A server may map its cache by itself, and go on mapping more of it.
  void note_mappings() {
    if (!ranges_.empty()) count_mappings();
  }
  void free_addresses(uint64_t address, uint64_t size);

 private:
  struct Block {
    uint64_t size;
    uint64_t birth;
    uint64_t place;
    format::Account device;
    bool has_layer;
    bool is_cache;
  };
  enum class Sight : uint8_t { clear, awaited, lost };
  struct Device {
    uint64_t in_pool = 0;
    uint64_t outside = 0;
    uint64_t pools_peak = 0;
    uint64_t peaks_birth = 0;  // of the block that set it
    Sight at_peak = Sight::clear;
    uint64_t rates_bytes = 0;  // the size of the cache that the bytes for a token are of
    format::record::KvCache::Figures figures = {};
    bool has_record = false;
    format::record::KvCache::Words* words = nullptr;
  };
  struct Range {
    uint64_t start;
    uint64_t size;
    format::Account device = format::kAccounts;  // until something is mapped there
  };

  void mark(uint64_t address, Block& block, format::LayerId layer);
  void add_range(Range range);
  void count_mappings();
  void publish(format::Account account);

  Recorder& recorder_;
  Ledger& ledger_;
  FlatMap<Block> blocks_;
  FlatMap<bool> places_;
  Vec<Range> ranges_;
  Device devices_[format::kMaxDevices];
  uint64_t births_ = 0;
  bool was_surprised_ = false;
  bool is_blind_ = false;
};

}  // namespace gpumem::shim
