// cuDNN: handles, and the descriptors and sizes of the API from before graphs.
#include "sim/libraries/cudnn.h"

#include <algorithm>

#include "sim/libraries/guesses.h"

namespace sim::libraries {
namespace {

constexpr int most_dimensions = 8;

struct Unread {};

struct DnnHandle : Handle {
  HandleMemory memory{Assumed::cudnn_handle};
};

std::vector<int> list_of(int count, const int* values) {
  require(count > 0 && count <= most_dimensions && values);
  return {values, values + count};
}

void give_list(const std::vector<int>& list, int room, int* values) {
  if (values) std::copy_n(list.begin(), std::clamp<ptrdiff_t>(room, 0, std::ssize(list)), values);
}

// Forward and backward probabilities, for each step of each sequence and 256 labels with blanks.
int give_ctc_workspace(const Tensor* probabilities, size_t* size) {
  return cudnn([&] {
    const std::vector<int>& sizes = deref(probabilities).sizes;
    require(sizes.size() >= 2);
    add_caveat("cuDNN's workspace for the CTC loss was guessed.");
    deref(size) = 2 * sizeof(float) * 513 * sizes[0] * sizes[1];
  });
}

}  // namespace

int cudnn_status(Outcome outcome) {
  switch (outcome) {
    case Outcome::success: return 0;
    case Outcome::bad_argument: return 2000;
    case Outcome::unsupported: return 3000;
    case Outcome::out_of_memory: return 4003;
    default: return 5001;
  }
}

size_t element_bytes(int type) {
  enum { f32 = 0, f64 = 1, f16 = 2, i32 = 4, bf16 = 9, i64 = 10, u32 = 19 };
  switch (type) {
    case f64:
    case i64: return 8;
    case f32:
    case i32:
    case u32: return 4;
    case f16:
    case bf16: return 2;
    default: return 1;
  }
}

Outcome give_no_bytes(Handle* handle, void* size) {
  if (!handle || !size) return Outcome::bad_argument;
  add_caveat("cuDNN's batch normalization was assumed to need no workspace.");
  *static_cast<size_t*>(size) = 0;
  return Outcome::success;
}

extern "C" {

CUDNN_OBJECT(, DnnHandle)
CUDNN_OBJECT(TensorDescriptor, Tensor)
CUDNN_OBJECT(FilterDescriptor, Tensor)
CUDNN_OBJECT(ActivationDescriptor, Unread)
CUDNN_OBJECT(CTCLossDescriptor, Unread)
CUDNN_OBJECT(DropoutDescriptor, Unread)
CUDNN_OBJECT(LRNDescriptor, Unread)
CUDNN_OBJECT(OpTensorDescriptor, Unread)
CUDNN_OBJECT(PoolingDescriptor, Unread)
CUDNN_OBJECT(SpatialTransformerDescriptor, Unread)

int cudnnSetStream(Handle* handle, CUstream stream) {
  return cudnn([&] { deref(handle).stream = stream; });
}

int cudnnGetStream(Handle* handle, CUstream* stream) {
  return cudnn([&] { deref(stream) = deref(handle).stream; });
}

int cudnnSetTensorNdDescriptor(Tensor* tensor, int type, int rank, const int* sizes,
                               const int* strides) {
  return cudnn([&] { deref(tensor) = {type, 0, list_of(rank, sizes), list_of(rank, strides)}; });
}

int cudnnSetFilterNdDescriptor(Tensor* filter, int type, int format, int rank, const int* sizes) {
  return cudnn([&] { deref(filter) = {type, format, list_of(rank, sizes), {}}; });
}

int cudnnGetTensorNdDescriptor(const Tensor* tensor, int room, int* type, int* rank, int* sizes,
                               int* strides) {
  return cudnn([&] {
    deref(type) = deref(tensor).type;
    deref(rank) = static_cast<int>(tensor->sizes.size());
    give_list(tensor->sizes, room, sizes);
    give_list(tensor->strides, room, strides);
  });
}

int cudnnGetFilterNdDescriptor(const Tensor* filter, int room, int* type, int* format, int* rank,
                               int* sizes) {
  if (filter && format) *format = filter->format;
  return cudnnGetTensorNdDescriptor(filter, room, type, rank, sizes, nullptr);
}

int cudnnDropoutGetStatesSize(Handle*, size_t* size) {
  return cudnn([&] {
    add_caveat("The state of cuDNN's dropout was guessed: 1 MiB.");
    deref(size) = MiB;
  });
}

int cudnnGetCTCLossWorkspaceSize(Handle*, const Tensor* probabilities, void*, void*, void*, void*,
                                 int, void*, size_t* size) {
  return give_ctc_workspace(probabilities, size);
}

int cudnnGetCTCLossWorkspaceSize_v8(Handle*, int, void*, const Tensor* probabilities, void*,
                                    size_t* size) {
  return give_ctc_workspace(probabilities, size);
}

}  // extern "C"
}  // namespace sim::libraries
