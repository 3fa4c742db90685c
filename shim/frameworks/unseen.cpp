// The frameworks that the shim knows by their libraries, but whose blocks it cannot see. One that
// gets hooks moves to a file of its own.
#include "shim/stacks/makers.h"

namespace gpumem::shim {

// It has no function that frees its paged optimizers' state.
constexpr FrameworkLibrary kBitsandbytesLibraries[] = {
    {"", "libbitsandbytes", format::Maker::bitsandbytes, false, Making::kManaged}};
constinit const FrameworkLibraries bitsandbytes_libraries = kBitsandbytesLibraries;

constexpr FrameworkLibrary kOnnxLibraries[] = {
    {"", "libonnxruntime", format::Maker::onnx_runtime, true, 0}};
constinit const FrameworkLibraries onnx_runtime_libraries = kOnnxLibraries;

constexpr FrameworkLibrary kPaddleLibraries[] = {{"", "libpaddle", format::Maker::paddle, true, 0}};
constinit const FrameworkLibraries paddle_libraries = kPaddleLibraries;

}  // namespace gpumem::shim
