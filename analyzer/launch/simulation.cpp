#include "analyzer/launch/simulation.h"

#include <dlfcn.h>

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/frameworks/framework.h"
#include "analyzer/launch/environment.h"
#include "analyzer/launch/installation.h"
#include "analyzer/launch/scratch.h"
#include "gpumem/format/variables.h"

namespace gpumem::launch {
namespace {

// At the end, the simulator's file guard takes away what the run saved beside real checkpoints.
class SimulatedScratch : public TemporaryFolder {
 public:
  SimulatedScratch() : TemporaryFolder("gpumem_simulated") {}
  SimulatedScratch(const SimulatedScratch&) = delete;
  SimulatedScratch& operator=(const SimulatedScratch&) = delete;
  ~SimulatedScratch() {
    void* guard = dlopen(guard_.c_str(), RTLD_LAZY | RTLD_LOCAL);
    void* sweep = guard != nullptr ? dlsym(guard, "gpumem_guard_sweep") : nullptr;
    if (sweep != nullptr) reinterpret_cast<void (*)(const char*)>(sweep)(path().c_str());
  }

 private:
  Path guard_ = simulator_folder() / "libgpumem-guard.so";
};

// Makes a folder that lasts until this process exits, and points the frameworks' caches at it.
void export_scratch_folder() {
  static const SimulatedScratch scratch;
  // The simulator's file guard keeps its notes there.
  set_variable("GPUMEM_SCRATCH", scratch.path());
  for (const frameworks::Framework& framework : frameworks::all()) {
    for (const frameworks::CacheVariable& cache : framework.caches) {
      if (cache.value == nullptr) {
        unsetenv(cache.name);
      } else {
        set_variable(cache.name,
                     cache.is_in_scratch_folder ? scratch.path() / cache.value : Path(cache.value));
      }
    }
  }
}

}  // namespace

// Preloaded, because a program's RPATH beats the search path and a script may replace that path;
// and on the search path too, for those who ask for plain "libcuda.so".
void preload_simulator(const std::string& gpu) {
  check_simulated_gpu(gpu);
  set_variable("GPUMEM_SIMULATE", gpu);
  const Path folder = simulator_folder();
  for (const char* library : {"libgpumem-guard.so", "libgpumem-stand-ins.so"}) {
    if (!exists(folder / library))
      throw Error("{} is missing; install gpumem again", (folder / library).string());
    preload(folder / library);
  }
  for (const char* library : {"libcudart.so.12", "libcudart.so.13", "libcuda.so.1"}) {
    if (exists(folder / library)) preload(folder / library);
  }
  prepend_to_variable("LD_LIBRARY_PATH", folder);
  // The simulator asks it for what would take a library that it may not load.
  set_variable("GPUMEM_COMMAND", std::filesystem::read_symlink("/proc/self/exe"));
  export_scratch_folder();
}

void export_values(const std::optional<std::string>& typed, bool is_simulated) {
  const std::string choice = lower_case(trimmed(typed.value_or("typical")));
  if (choice != "typical" && choice != "worst")
    throw Error("--values: '{}' is neither typical nor worst", typed.value_or(""));
  if (typed && !is_simulated) throw Error("--values needs --simulate: a real GPU computes them");
  if (is_simulated) set_variable("GPUMEM_SIMULATE_VALUES", choice);
}

void export_past_oom(bool goes_past, bool is_simulated) {
  constexpr const char* kVariable = "GPUMEM_SIMULATE_PAST_OOM";
  unsetenv(kVariable);
  if (!goes_past) return;
  if (!is_simulated) throw Error("--past-oom needs --simulate: a real card has no more to give");
  if (format::variable("GPUMEM_LIMIT") != nullptr)
    throw Error("--past-oom lifts the card's limit, and --limit sets one; leave one of them out");
  set_variable(kVariable, "1");
}

}  // namespace gpumem::launch
