#include "analyzer/capture/pack.h"

#include "analyzer/base/progress.h"
#include "analyzer/capture/event_packer.h"
#include "gpumem/format/folder.h"

namespace gpumem::capture {

Packed pack(const Capture& capture) {
  std::vector<std::string> paths;
  for (const Summary& process : capture.processes) {
    if (process.held_segments || !process.may_be_packed) continue;
    for (uint64_t number = process.first_segment; number <= process.last_segment; ++number) {
      const Text path = format::segment_path(process.stem.c_str(), number);
      struct stat status{};
      if (lstat(path.c_str(), &status) != 0) break;
      // Another rank's `gpumem run` may have come first, and a link is not ours to write through.
      if (S_ISREG(status.st_mode)) paths.emplace_back(path.view());
    }
  }
  Packed sizes;
  Progress progress("packing the capture");
  SegmentBytes segment;
  EventPacker packer;
  for (const std::string& path : paths) {
    progress.show(&path - paths.data(), paths.size());
    sizes.before += file_size(Path(path));
    if (segment.read(path) == SegmentBytes::State::whole) {
      if (const std::string packed = segment.packed(packer); !packed.empty())
        write_output(path, packed);
    }
    sizes.after += file_size(Path(path));
  }
  return sizes;
}

}  // namespace gpumem::capture
