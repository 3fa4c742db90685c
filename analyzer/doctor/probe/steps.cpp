#include "analyzer/doctor/probe/steps.h"

#include <cuda.h>

#include <cstdio>

namespace gpumem::doctor {

// The runtime numbers these results as the driver does.
void attempt(const char* call, int result) {
  switch (result) {
    case CUDA_ERROR_NOT_SUPPORTED: throw Unsupported(std::string(call) + " is not supported");
    case CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER:
      throw Unsupported(std::string(call) + " needs a newer driver");
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    case CUDA_ERROR_JIT_COMPILATION_DISABLED: throw Unsupported("the driver cannot compile PTX");
    default: require(call, result);
  }
}

void require(const char* call, int result) {
  if (result == CUDA_SUCCESS) return;
  const bool busy = result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_DEVICE_UNAVAILABLE;
  throw std::runtime_error(
      std::string(call) + " gave error " + std::to_string(result) +
      (busy ? "; the GPU is full or taken, so choose another with CUDA_VISIBLE_DEVICES" : ""));
}

void tell(const std::string& key, const std::string& value) {
  // On a line of its own, whatever another tool has printed.
  std::printf("\n%s%s %s\n", kLinePrefix, key.c_str(), value.c_str());
  std::fflush(stdout);
}

int run_and_tell(const std::function<void()>& work) {
  try {
    work();
    tell(kFinishedKey, kDone);
  } catch (const Unsupported& reason) {
    tell(kSkippedKey, reason.what());
  } catch (const std::exception& error) {
    tell(kFailedKey, error.what());
    return 1;
  }
  return 0;
}

int run_route(const std::function<std::vector<Action>()>& prepare) {
  return run_and_tell([&] {
    const std::vector<Action> actions = prepare();
    for (uint64_t round = 0; round < kRounds; ++round) {
      std::vector<Release> releases;
      for (const Action& action : actions) {
        try {
          releases.push_back(action.acquire());
          tell(action.step.name, kDone);
        } catch (const Unsupported& reason) {
          tell(action.step.name, reason.what());
        }
      }
      for (const Release& release : releases) release();
    }
  });
}

}  // namespace gpumem::doctor
