// Tensor maps, which Hopper's matrix kernels take. Only a kernel would read one, so it stays blank.
#include "sim/driver/call.h"

namespace sim {
namespace {

void encode(CUtensorMap* map, unsigned rank, unsigned least_rank) {
  require(rank >= least_rank && rank <= 5);
  deref(map) = {};
}

}  // namespace

namespace api {

void cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType, cuuint32_t rank, void*,
                            const cuuint64_t*, const cuuint64_t*, const cuuint32_t*,
                            const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle,
                            CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  encode(map, rank, 1);
}

void cuTensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType, cuuint32_t rank, void*,
                             const cuuint64_t*, const cuuint64_t*, const int*, const int*,
                             cuuint32_t, cuuint32_t, const cuuint32_t*, CUtensorMapInterleave,
                             CUtensorMapSwizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  encode(map, rank, 3);
}

void cuTensorMapReplaceAddress(CUtensorMap* map, void* address) { require(map && address); }

}  // namespace api
}  // namespace sim
