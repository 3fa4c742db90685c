#include "analyzer/launch/installation.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/launch/environment.h"
#include "analyzer/launch/profile_file.h"

namespace gpumem::launch {
namespace {

Path commands_folder() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

Path find_part(const Path& in_build_folder, const Path& installed) {
  const Path here = commands_folder();
  const Path usual = (here / GPUMEM_LIBRARIES_FROM_COMMAND / installed).lexically_normal();
  for (const Path& candidate : {here / in_build_folder, usual}) {
    if (exists(candidate)) return candidate;
  }
  throw Error("{} is missing; install gpumem again", usual.string());
}

void* simulators_function(const char* name) {
  void* library = dlopen((simulator_folder() / "libcuda.so.1").c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) throw Error("cannot load the simulator: {}", dlerror());
  return function;
}

std::optional<std::string> simulators_objection(const std::string& gpu) {
  void* check = simulators_function("gpumem_sim_check");
  std::array<char, 1024> message{};
  const int status = reinterpret_cast<int (*)(const char*, char*, size_t)>(check)(
      gpu.c_str(), message.data(), message.size());
  return status != 0 ? std::optional(message.data()) : std::nullopt;
}

// Of FILE or FILExN. A built-in card comes before a file of its name, and no card has a dot or a
// slash.
std::optional<Path> profile_file_in(const std::string& gpu) {
  const bool is_path = gpu.find_first_of("./") != std::string::npos;
  if (!is_path && !simulators_objection(gpu)) return std::nullopt;
  const size_t x = gpu.find_last_of("xX");
  const bool has_count = x != std::string::npos && whole_number(gpu.substr(x + 1));
  const std::string without_count = has_count ? gpu.substr(0, x) : gpu;
  for (const std::string& name : {gpu, without_count}) {
    if (access(name.c_str(), F_OK) == 0) return name;
  }
  return is_path ? std::optional(without_count) : std::nullopt;
}

}  // namespace

Path shim_path() { return find_part("shim/libgpumem.so", "libgpumem.so"); }

Path simulator_folder() { return find_part("sim/libcuda.so.1", "sim/libcuda.so.1").parent_path(); }

Path probe_path(const std::string& name) { return find_part("analyzer/doctor/" + name, name); }

std::optional<Path> python_package_folder() {
  for (const char* place : {"python", "share/gpumem/python"}) {
    Path folder = commands_folder().parent_path() / place;
    if (exists(folder / "gpumem/py.typed")) return folder;
  }
  return std::nullopt;
}

void check_simulated_gpu(const std::string& gpu) {
  const std::optional<Path> file = profile_file_in(gpu);
  if (file) set_variable(kProfileVariable, read_profile(*file));
  if (const auto problem = simulators_objection(gpu))
    throw Error("{}{}", file ? file->string() + ": " : "", *problem);
}

std::vector<std::string> simulated_cards() {
  const auto cards = reinterpret_cast<const char* (*)()>(simulators_function("gpumem_sim_cards"));
  return split(trimmed(cards()), ' ');
}

std::string simulated_name(const std::string& gpu) {
  const bool is_file =
      gpu.find_first_of("./") != std::string::npos || access(gpu.c_str(), F_OK) == 0;
  return is_file ? gpu : lower_case(gpu);
}

}  // namespace gpumem::launch
