// Which bytes of device memory mean something, in a process that runs PyTorch.
//
// Its pool gives an address to one tensor after another without telling the driver, so what was
// copied in for one may lie where a kernel should since have written another's result. An upload is
// a range that a copy or a memset wrote. Everything else reads as zeros.
#pragma once

#include <vector>

#include "sim/driver/call.h"

namespace sim {

struct Range {
  CUdeviceptr start;
  size_t size;

  CUdeviceptr end() const { return start + size; }
};

// Until this is called, all device memory keeps its contents and reads as it is.
void distrust_uploads();
bool uploads_are_distrusted();

void add_upload(Range range);
void forget_uploads(Range range);

// Any upload so far may have been overwritten.
void age_uploads();

// The parts of `read` that keep their contents. An aged upload does only if the read is more than
// one number and consists of whole uploads, as when a tensor is fetched back.
std::vector<Range> trusted_parts(Range read);

// False for a large copy once much is held, so that a model need not fit in RAM.
bool has_room_for_upload(size_t size);

}  // namespace sim
