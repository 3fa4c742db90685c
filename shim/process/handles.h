// What we know of the driver's handles. We note it when a handle is made, since asking later can
// break a stream capture. Callers hold the process's lock.
#pragma once

#include <cstdint>

#include "gpumem/base/flat_map.h"
#include "shim/base/interner.h"
#include "shim/ledger/ledger.h"

namespace gpumem::shim {

inline constexpr format::Account kUnknownDevice = format::kAccounts;

constexpr format::Account account_of(int device) {
  return device >= 0 && format::is_device(device) ? device : kUnknownDevice;
}

struct Context {
  ContextId id = ContextId::none;
  format::Account device = kUnknownDevice;
  uint32_t references = 1;  // cuCtxAttach adds one
};

// A device's primary context, and the green contexts within it, always have the same id.
constexpr Context primary_context(format::Account device) {
  return {.id = ContextId{device + 1}, .device = device};
}

struct FunctionNote {
  uint32_t name;      // in Handles::function_names
  uint64_t owner;     // the module or library
  ContextId context;  // none for a CUkernel, which belongs to no context
};

struct GraphPlan {
  GraphStep* steps;  // owned; from malloc
  size_t size;
  // The first steps free what the graph left before an update, at its next launch only.
  size_t leftovers;
  bool auto_free;
};

struct Handles {
  FlatMap<Context> contexts;
  int64_t primary_references[format::kMaxDevices] = {};
  uint32_t last_context_id = format::kMaxDevices;
  FlatMap<Context> streams;
  FlatMap<format::Account> pool_accounts;
  FlatMap<FunctionNote> functions;
  Interner function_names;
  FlatMap<GraphPlan> graphs;  // only those that allocate or free
};

}  // namespace gpumem::shim
