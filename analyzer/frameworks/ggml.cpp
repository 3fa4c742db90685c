#include "analyzer/frameworks/framework.h"

namespace gpumem::frameworks {

Framework ggml() {
  return {.maker = format::Maker::ggml,
          .pool = format::Pool::ggml,
          .title = "ggml",
          .why_unseen = "this build does not call the functions that gpumem knows"};
}

}  // namespace gpumem::frameworks
