#include "analyzer/frameworks/framework.h"

namespace gpumem::frameworks {

Framework rmm() {
  return {.maker = format::Maker::rmm,
          .pool = format::Pool::rmm,
          .title = "RMM",
          .why_unseen =
              "its memory resource is no pool, so that each block is a driver allocation, or its "
              "version is not 26.6, 26.8 or 26.10",
          .can_bypass_pool = true,
          .library_in_older_captures = "librmm"};
}

}  // namespace gpumem::frameworks
