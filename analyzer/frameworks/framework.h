// What the analyzer knows of each framework in gpumem/format/frameworks.h.
#pragma once

#include <vector>

#include "analyzer/base/stored_name.h"
#include "gpumem/format/frameworks.h"

namespace gpumem::frameworks {

// An environment variable that makes a framework take memory as it needs it, or up front.
struct GrowthVariable {
  const char* name = nullptr;
  const char* on = nullptr;
  const char* off = nullptr;
};

// An environment variable that keeps a simulated run out of a framework's cache, which would
// otherwise keep results that were tuned on meaningless timings.
struct CacheVariable {
  const char* name;
  const char* value;                  // null removes the variable
  bool is_in_scratch_folder = false;  // then the value is the name of a file or a folder there
};

struct Framework {
  format::Maker maker;
  format::Pool pool;
  const char* title;
  bool has_pool = true;
  // In some versions. Its pool then has no holders, and its only peak is that of the whole run.
  bool tells_only_totals = false;
  // The likely reason, when its pool has reported nothing.
  const char* why_unseen = nullptr;
  // The program can have it take blocks from the driver, past a pool that it also uses.
  bool can_bypass_pool = false;
  // If not, running with --advise adds nothing.
  bool gets_advice = true;
  // Older captures record no Maker. In those, a stack through this library shows the framework.
  const char* library_in_older_captures = nullptr;
  GrowthVariable growth = {};
  std::vector<CacheVariable> caches = {};
};

// Each is defined in that framework's file.
#define GPUMEM_DECLARE(name, number, grows) Framework name();
GPUMEM_FRAMEWORKS(GPUMEM_DECLARE)
#undef GPUMEM_DECLARE

const std::vector<Framework>& all();
// Both give null for what is no framework, or one that only a later gpumem knows.
const Framework* find(format::Maker maker);
const Framework* find(const StoredName<format::Pool>& pool);

}  // namespace gpumem::frameworks
