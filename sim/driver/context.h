// Contexts, and which one each thread has current.
#pragma once

#include <map>
#include <set>

#include "sim/driver/device.h"
#include "sim/driver/object.h"

namespace sim {

struct Stream;

// Never destroyed: it may still be current to other threads, which must then get an error.
struct Context : Object {
  explicit Context(Device& device) : device(device) {}

  bool primary() const { return device.primary == this; }

  Device& device;
  bool active = false;
  int references = 0;
  unsigned flags = 0;
  uint64_t id = 0;

  // What a reset forgets.
  struct State {
    Room room;
    Room larger_stacks;
    Stream* legacy_stream = nullptr;
    std::map<uint64_t, Stream*> thread_streams;
    std::set<uint64_t> peers;  // by id
    std::map<CUlimit, size_t> limits;
    CUfunc_cache cache_config = CU_FUNC_CACHE_PREFER_NONE;
  } state;
};

// These fail unless the context is usable.
Context& current_context();
Context& context_at(CUcontext handle);
Context& context_or_current(CUcontext handle);

}  // namespace sim
