#include "analyzer/cli/commands.h"
#include "analyzer/launch/installation.h"

namespace gpumem::cli {

int preload_path() {
  const std::string path = launch::shim_path();
  write_output("-", path + "\n");
  if (path.find_first_of(" :") != std::string::npos) {
    say("LD_PRELOAD cannot hold this path, for the space or colon in it; preload a link to it: "
        "ln -s \"$(gpumem preload-path)\" ~/libgpumem.so");
  }
  return 0;
}

}  // namespace gpumem::cli
