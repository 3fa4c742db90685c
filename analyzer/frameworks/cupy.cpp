#include "analyzer/frameworks/framework.h"

namespace gpumem::frameworks {

Framework cupy() {
  return {.maker = format::Maker::cupy,
          .pool = format::Pool::cupy,
          .title = "CuPy",
          .why_unseen =
              "the program has chosen an allocator that is no MemoryPool, so that each array is a "
              "driver allocation, or this version is unknown to gpumem",
          .can_bypass_pool = true};
}

}  // namespace gpumem::frameworks
