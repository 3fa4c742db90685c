#include "analyzer/capture/zstd_frame.h"

#include <zstd.h>

#include <memory>

namespace gpumem::capture {

std::vector<uint8_t> frame_of(format::Bytes bytes, Content content) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  const auto set = [&](ZSTD_cParameter parameter, int value) {
    ZSTD_CCtx_setParameter(context.get(), parameter, value);
  };
  if (content == Content::long_repeats) {
    // Below level 0, what does not repeat is left as it is, and so is quick to read.
    set(ZSTD_c_compressionLevel, -1);
    set(ZSTD_c_minMatch, 5);
    set(ZSTD_c_hashLog, 16);
  } else if (content == Content::no_repeats) {
    // As near as zstd comes to a Huffman code alone.
    set(ZSTD_c_compressionLevel, 1);
    set(ZSTD_c_minMatch, 7);
    set(ZSTD_c_hashLog, 6);
  }
  std::vector<uint8_t> frame(ZSTD_compressBound(bytes.size()));
  const size_t size =
      ZSTD_compress2(context.get(), frame.data(), frame.size(), bytes.data(), bytes.size());
  // With that much room, nothing else can go wrong.
  if (ZSTD_isError(size) != 0) throw std::bad_alloc();
  frame.resize(size);
  return frame;
}

bool read_frame(format::Bytes frame, size_t limit, std::vector<uint8_t>& into, size_t slack) {
  const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > limit) return false;
  into.resize(size + slack);
  return ZSTD_decompress(into.data(), size, frame.data(), frame.size()) == size;
}

void read_frames_start(format::Bytes frame, size_t size, std::vector<uint8_t>& into) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  into.resize(size);
  ZSTD_inBuffer in{frame.data(), frame.size(), 0};
  ZSTD_outBuffer out{into.data(), size, 0};
  const bool is_wrong = ZSTD_isError(ZSTD_decompressStream(context.get(), &out, &in)) != 0;
  into.resize(is_wrong ? 0 : out.pos);
}

}  // namespace gpumem::capture
