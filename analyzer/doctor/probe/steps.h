// Runs a route's steps as analyzer/doctor/plan.h lays down.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "analyzer/doctor/plan.h"

namespace gpumem::doctor {

// Its kernel, "nothing", takes no arguments.
inline constexpr const char* kPtx =
    ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry nothing() { ret; }\n";

// The driver or the device cannot do this. A step throws it only before it holds any memory.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// These take a result of the driver or of the runtime, and throw unless it is success. Only the
// first can throw Unsupported.
void attempt(const char* call, int result);
void require(const char* call, int result);

using Release = std::function<void()>;

struct Action {
  Step step;
  std::function<Release()> acquire;
};

void tell(const std::string& key, const std::string& value);

// Tells whether `work` finished, was skipped or failed. Returns the exit status.
int run_and_tell(const std::function<void()>& work);

// `prepare` makes a context on the first device. Returns the exit status.
int run_route(const std::function<std::vector<Action>()>& prepare);

// The steps through the first CUDA runtime that loads and suits the driver.
std::vector<Action> runtime_actions();

// Tells what this machine has.
void survey();

}  // namespace gpumem::doctor
