// One zstd frame, of the files in a packed capture.
#pragma once

#include <vector>

#include "gpumem/format/bytes.h"

namespace gpumem::capture {

enum class Content : uint8_t {
  mixed,
  long_repeats,  // and little else, so a quick search finds all there is to find
  no_repeats,    // but some bytes are more frequent than others
};

std::vector<uint8_t> frame_of(format::Bytes bytes, Content content = Content::mixed);

// False unless the frame is whole, and holds at most `limit` bytes. `into` gets `slack` more.
bool read_frame(format::Bytes frame, size_t limit, std::vector<uint8_t>& into, size_t slack = 0);

// As much of the first `size` bytes as there is before the frame ends; nothing if it is wrong.
void read_frames_start(format::Bytes frame, size_t size, std::vector<uint8_t>& into);

}  // namespace gpumem::capture
