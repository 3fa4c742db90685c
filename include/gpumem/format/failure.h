// A request that ran out of memory, and who held the process's memory at that moment.
#pragma once

#include <cstdint>

#include "gpumem/base/vec.h"
#include "gpumem/format/bytes.h"
#include "gpumem/format/holding.h"

namespace gpumem::format {

struct Failure {
  struct Holder {
    SiteId site;
    Holding holding;
  };

  uint64_t number = 0;  // among the process's failures, from 1; 0 if there is none
  SiteId site = SiteId::none;
  uint64_t time = 0;
  uint64_t size = 0;
  // How many had succeeded by then, in its account and in all of the driver's.
  uint64_t allocations = 0;
  uint64_t allocations_anywhere = 0;
  Vec<Holder> holders;  // in its account, and within a pool there

  void encode(Encoder& out) const {
    out.number(number);
    if (number == 0) return;
    out.number(index_of(site)).number(time).number(size);
    out.number(allocations).number(allocations_anywhere).number(holders.size());
    for (const Holder& holder : holders) {
      out.number(index_of(holder.site)).number(holder.holding.bytes).number(holder.holding.count);
    }
  }

  void decode(Decoder& in, size_t sites) {
    number = in.number();
    if (number == 0) return;
    site = SiteId{in.below(sites) + 1};
    for (uint64_t* field : {&time, &size, &allocations, &allocations_anywhere})
      *field = in.number();
    if (!holders.resize(in.below(sites + 1))) in.fail();
    for (Holder& holder : holders) {
      holder = {SiteId{in.below(sites) + 1}, {in.number(), in.number()}};
    }
  }
};

}  // namespace gpumem::format
