// What to change, and what it will save. docs/advice.md has each kind.
#pragma once

#include "analyzer/report/site.h"

namespace gpumem::report {

struct Advice {
  std::string kind;
  std::string message;
  std::string device;
  std::optional<std::string> host;
  std::string figure;  // "in_use" or "peak"
  uint64_t saves = 0;  // if this alone is done
  std::string cost;    // "none", "time" or "numerics"
  Site site;

  bool is_same_as(const Advice& other) const {
    return message == other.message && device == other.device && host == other.host;
  }
};

// Items that are priced together: the fewest that make the job fit, or if it does, the free ones.
struct Plan {
  std::vector<Advice> items;  // one of these may save nothing alone
  uint64_t saves = 0;         // of `in_use`, or of `peak` where there is no pool
  std::optional<uint64_t> needs;
  std::optional<bool> fits;  // unknown if it only gets past the request that failed
};

// Tensors that are alike, at the in-use peak. The site has their bytes and their count.
struct Tensor {
  std::optional<std::string> name;
  std::optional<std::string> dtype;
  std::optional<std::vector<uint64_t>> shape;
  std::string type;
  std::optional<std::string> layer;
  Site site;
};

struct Outlook {
  std::optional<uint64_t> needs;  // only under --past-oom
  std::optional<Plan> plan;
  std::optional<std::vector<Tensor>> tensors;
};

}  // namespace gpumem::report
