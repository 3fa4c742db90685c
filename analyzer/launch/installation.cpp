#include "analyzer/launch/installation.h"

#include <dlfcn.h>

#include <array>

#include "analyzer/base/error.h"

namespace gpumem::launch {
namespace {

Path find_part(const Path& in_build_folder, const Path& installed) {
  const Path here = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const Path usual = (here / GPUMEM_LIBRARIES_FROM_COMMAND / installed).lexically_normal();
  for (const Path& candidate : {here / in_build_folder, usual}) {
    if (exists(candidate)) return candidate;
  }
  throw Error("{} is missing; install gpumem again", usual.string());
}

}  // namespace

Path shim_path() { return find_part("shim/libgpumem.so", "libgpumem.so"); }

Path simulator_folder() { return find_part("sim/libcuda.so.1", "sim/libcuda.so.1").parent_path(); }

Path probe_path(const std::string& name) { return find_part("analyzer/doctor/" + name, name); }

void check_simulated_gpu(const std::string& gpu) {
  void* library = dlopen((simulator_folder() / "libcuda.so.1").c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* check = library != nullptr ? dlsym(library, "gpumem_sim_check") : nullptr;
  if (check == nullptr) throw Error("cannot load the simulator: {}", dlerror());
  std::array<char, 1024> message{};
  if (reinterpret_cast<int (*)(const char*, char*, size_t)>(check)(gpu.c_str(), message.data(),
                                                                   message.size()) != 0) {
    throw Error("{}", message.data());
  }
}

}  // namespace gpumem::launch
