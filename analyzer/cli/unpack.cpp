// `gpumem --unpack`, which is for the simulator and not for users. It copies a zstd frame's
// contents from standard input to standard output, so that the simulator can read a fat binary's
// code.
#include <zstd.h>

#include <iostream>
#include <iterator>

#include "analyzer/base/error.h"
#include "analyzer/base/io.h"
#include "analyzer/cli/commands.h"

namespace gpumem::cli {

int unpack() {
  constexpr uint64_t kLargest = uint64_t{1} << 30;
  const std::string frame(std::istreambuf_iterator<char>(std::cin), {});
  const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  std::string contents(size <= kLargest ? size : 0, '\0');
  if (ZSTD_decompress(contents.data(), contents.size(), frame.data(), frame.size()) != size)
    throw Error("a fat binary has code that cannot be unpacked");
  write_output("-", contents);
  return 0;
}

}  // namespace gpumem::cli
