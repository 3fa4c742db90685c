#include "analyzer/frameworks/framework.h"

namespace gpumem::frameworks {

Framework tensorflow() {
  return {.maker = format::Maker::tensorflow,
          .pool = format::Pool::tensorflow,
          .title = "TensorFlow",
          .gets_advice = false,
          .library_in_older_captures = "libtensorflow",
          .growth = {"TF_FORCE_GPU_ALLOW_GROWTH", "true", "false"}};
}

}  // namespace gpumem::frameworks
