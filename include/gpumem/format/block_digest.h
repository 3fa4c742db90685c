// What later events need to know of earlier ones: the blocks that are live on the devices, and when
// each layer last returned and each scope last ended. The shim applies the events that it drops,
// and the analyzer goes on from there.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "gpumem/base/flat_map.h"
#include "gpumem/format/layers.h"
#include "gpumem/format/log.h"
#include "gpumem/format/records.h"

namespace gpumem::format {

using SiteRecords = std::span<const record::Site>;

// Each of its values, which have fields(), after its key.
template <class Value>
void encode_map(FlatMap<Value>& map, Encoder& out) {
  out.number(map.size());
  map.for_each([&](uint64_t key, const Value& value) { record::encode(value, out.number(key)); });
}

template <class Value>
void decode_map(Decoder& in, FlatMap<Value>& map) {
  for (uint64_t left = in.number(); left > 0 && in.ok(); --left) {
    const uint64_t key = in.number();
    if (map.set(key, record::decode<Value>(in)) == nullptr) in.fail();
  }
}

// Times are the numbers of events, and 0 stands for none.
class BlockDigest {
 public:
  // A block_origin event.
  struct Origin {
    uint64_t request = 0;
    uint64_t pass_and_stream = 0;
    uint32_t layer = 0;
    bool is_given = false;

    bool is_backward() const {
      return static_cast<Pass>(pass_and_stream % kPasses) == Pass::backward;
    }
    void fields(auto&& visit) { visit(request, pass_and_stream, layer, is_given); }
  };
  struct Block {
    uint64_t size = 0;
    uint64_t born = 0;
    Origin origin = {};
    uint64_t moved_to = 0;  // the address of its last move_in
    SiteId first_site = SiteId::none;
    SiteId site = SiteId::none;
    uint32_t shape = 0;
    uint32_t label_layer = 0;  // its labels come to the same as this one
    uint8_t label = 0;
    bool is_labelled = false;
    bool has_moved = false;
    bool is_result = false;  // of the call that it was born in

    void fields(auto&& visit) {
      visit(size, born, origin.request, origin.pass_and_stream, origin.layer, origin.is_given,
            moved_to, first_site, site, shape, label_layer, label, is_labelled, has_moved,
            is_result);
    }
  };
  struct Return {
    uint64_t time = 0;

    void fields(auto&& visit) { visit(time); }
  };
  // A block's type depends on whether it outlives two steps, and any scope may be the step.
  struct Calls {
    uint64_t opens[2] = {};  // of the last two that ended, the later first
    uint64_t closes[2] = {};
    uint64_t last_open = 0;

    void fields(auto&& visit) { visit(opens[0], opens[1], closes[0], closes[1], last_open); }
  };
  // Operators are not followed in every step, so a block may have only its forerunner's shape.
  struct Shape {
    SiteId site = SiteId::none;
    uint64_t size = 0;
    uint32_t shape = 0;

    void fields(auto&& visit) { visit(site, size, shape); }
  };
  // What the last events have left for the next.
  struct Pending {
    Origin origin = {};
    uint32_t thread = 0;
    SiteId moving_site = SiteId::none;
    uint64_t moving = 0;

    void fields(auto&& visit) {
      visit(origin.request, origin.pass_and_stream, origin.layer, origin.is_given, thread,
            moving_site, moving);
    }
  };

  static constexpr uint64_t kNoBearing = UINT64_MAX;

  // The event's site has to be among `sites`. Gives the earliest time on whose live blocks the
  // event has a bearing, in that it may show their types.
  [[gnu::always_inline]] uint64_t apply(const Event& event, uint64_t time, SiteRecords sites) {
    if (event.type == EventType::block_origin) {
      pending.origin = {event.size, event.address, static_cast<uint32_t>(event.site), true};
      return kNoBearing;
    }
    if (!event.has_site()) return apply_note(event, time);
    const record::Site& site = sites[index_of(event.site)];
    if (!is_device(device_of(site.account)) || site.kind == Kind::pool_total) return kNoBearing;
    FlatMap<Block>& own = blocks[is_in_use(site.account) ? 1 : 0];
    if (event.type == EventType::free || event.type == EventType::teardown) {
      const Block* block = own.find(event.address);
      if (block == nullptr) return kNoBearing;
      const uint64_t born = block->born;
      own.erase(block);
      return born;
    }
    if (event.type == EventType::allocation) {
      add(event, time, is_in_use(site.account));
    } else {
      apply_rare(event, time, site);
    }
    return kNoBearing;
  }

  Encoder encode() {
    Encoder out;
    record::encode(pending, out);
    for (FlatMap<Block>& own : blocks) encode_map(own, out);
    encode_map(returns, out);
    encode_map(calls, out);
    encode_map(shapes, out);
    return out;
  }

  // Into one that has had no events. No bytes stand for the start of the log.
  bool decode(Bytes bytes) {
    if (bytes.empty()) return true;
    Decoder in(bytes);
    pending = record::decode<Pending>(in);
    for (FlatMap<Block>& own : blocks) decode_map(in, own);
    decode_map(in, returns);
    decode_map(in, calls);
    decode_map(in, shapes);
    return in.ok();
  }

  FlatMap<Block> blocks[2];  // the driver's and the pools', by their addresses in the log
  FlatMap<Return> returns;   // by twice the layer, plus 1 in the backward pass
  FlatMap<Calls> calls;      // by scope
  FlatMap<Shape> shapes;
  Pending pending;
  bool is_sound = true;  // not if memory ran out, or a segment's place was lost

 private:
  template <class Value>
  Value* entry(FlatMap<Value>& map, uint64_t key) {
    Value* value = map.emplace(key).first;
    is_sound &= value != nullptr;
    return value;
  }

  [[gnu::always_inline]] Block* add(const Event& event, uint64_t time, bool in_pool) {
    Block* block = entry(blocks[in_pool ? 1 : 0], event.address);
    if (block == nullptr) return block;
    *block = {.size = event.size, .born = time, .first_site = event.site, .site = event.site};
    if (in_pool) block->origin = std::exchange(pending.origin, {});
    return block;
  }

  [[gnu::noinline]] void apply_rare(const Event& event, uint64_t time, const record::Site& site) {
    const bool in_pool = is_in_use(site.account);
    Block* moved = nullptr;
    if (event.type == EventType::move_out) {
      pending.moving_site = event.site;
      pending.moving = event.address;
    } else if (event.type == EventType::move_in) {
      pending.moving_site = SiteId::none;
      moved = blocks[in_pool ? 1 : 0].find(pending.moving);
    } else if (event.type == EventType::restore || event.type == EventType::restore_teardown) {
      Block* block = add(event, time, in_pool);
      if (site.role != Role::pool_segment) return;
      moved = block;
      // Where that was mapped went with its free.
      is_sound &= site.kind != Kind::virtual_memory;
    }
    if (moved == nullptr) return;
    moved->site = event.site;
    moved->moved_to = event.address;
    moved->has_moved = true;
  }

  [[gnu::noinline]] uint64_t apply_note(const Event& event, uint64_t time) {
    const auto subject = static_cast<uint32_t>(event.site);
    if (event.has_scope()) return note_call(event, time);
    if (event.type == EventType::layer_return) return note_return(event, time);
    if (event.type == EventType::label) return note_label(event);
    if (event.type == EventType::thread) pending.thread = subject;
    if (event.type == EventType::shape) note_shape(event.address, subject);
    return kNoBearing;
  }

  uint64_t note_call(const Event& event, uint64_t time) {
    Calls* own = entry(calls, static_cast<uint32_t>(event.site));
    if (own == nullptr) return kNoBearing;
    if (event.type == EventType::scope_open) {
      own->last_open = time;
      return kNoBearing;
    }
    own->opens[1] = std::exchange(own->opens[0], time - event.size);
    return std::exchange(own->closes[1], std::exchange(own->closes[0], time));
  }

  uint64_t note_return(const Event& event, uint64_t time) {
    const auto layer = static_cast<uint32_t>(event.site);
    const bool is_backward = event.size != 0;
    Return* last = entry(returns, 2 * uint64_t{layer} + (is_backward ? 1 : 0));
    if (last == nullptr) return kNoBearing;
    if (Block* block = blocks[1].find(event.address)) {
      block->is_result |= block->born > last->time && block->origin.layer == layer &&
                          block->origin.is_backward() == is_backward;
    }
    return std::exchange(last->time, time);
  }

  // The program's own label, which has no layer, stands over those from PyTorch's modules.
  uint64_t note_label(const Event& event) {
    Block* block = blocks[labels_pool_block(event.size) ? 1 : 0].find(event.address);
    if (block == nullptr) return kNoBearing;
    const auto given = static_cast<uint32_t>(event.site);
    const uint32_t layer = given != 0 ? given : block->label_layer;
    const uint8_t label =
        given == 0 || !block->is_labelled ? static_cast<uint8_t>(event.size) : block->label;
    if (block->is_labelled && layer == block->label_layer && label == block->label)
      return kNoBearing;
    block->is_labelled = true;
    block->label_layer = layer;
    block->label = label;
    return block->born;
  }

  void note_shape(uint64_t address, uint32_t shape) {
    Block* block = blocks[1].find(address);
    if (block == nullptr) return;
    block->shape = shape;
    const uint64_t key = uint64_t{index_of(block->site)} << 36 ^ block->size >> 9;
    if (Shape* known = entry(shapes, key)) *known = {block->site, block->size, shape};
  }
};

}  // namespace gpumem::format
