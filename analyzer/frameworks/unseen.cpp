// The frameworks whose blocks gpumem cannot see. One that gets hooks moves to a file of its own.
#include "analyzer/frameworks/framework.h"

namespace gpumem::frameworks {

Framework onnx_runtime() {
  return {.maker = format::Maker::onnx_runtime,
          .pool = format::Pool::onnx_runtime,
          .title = "ONNX Runtime",
          .library_in_older_captures = "libonnxruntime"};
}

Framework paddle() {
  return {.maker = format::Maker::paddle,
          .pool = format::Pool::paddle,
          .title = "PaddlePaddle",
          .library_in_older_captures = "libpaddle"};
}

Framework bitsandbytes() {
  return {.maker = format::Maker::bitsandbytes,
          .pool = format::Pool::bitsandbytes,
          .title = "bitsandbytes",
          .has_pool = false};
}

}  // namespace gpumem::frameworks
