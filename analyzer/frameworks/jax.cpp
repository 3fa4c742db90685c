#include "analyzer/frameworks/framework.h"

namespace gpumem::frameworks {

Framework jax() {
  return {.maker = format::Maker::jax,
          .pool = format::Pool::jax,
          .title = "JAX",
          .tells_only_totals = true,
          .why_unseen =
              "XLA_PYTHON_CLIENT_ALLOCATOR has chosen another allocator, or this version's plugin "
              "is unknown to gpumem",
          .gets_advice = false,
          .library_in_older_captures = "xla_cuda_plugin",
          .growth = {"XLA_PYTHON_CLIENT_PREALLOCATE", "false", "true"},
          .caches = {{"JAX_ENABLE_COMPILATION_CACHE", "false"},
                     {"JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", "none"}}};
}

}  // namespace gpumem::frameworks
