#include "analyzer/base/progress.h"

#include <fmt/format.h>

#include <chrono>

#include "gpumem/base/files.h"

namespace gpumem {
namespace {

constinit bool is_progress_off = false;

// Since the first piece of work began, so that many short ones count as a long one.
std::chrono::steady_clock::duration time_at_work() {
  static const auto start = std::chrono::steady_clock::now();
  return std::chrono::steady_clock::now() - start;
}

}  // namespace

Progress::Progress(const char* work) : work_(work) { time_at_work(); }

Progress::~Progress() {
  if (shown_ >= 0) write_all(STDERR_FILENO, "\r\x1b[K");
}

void Progress::turn_off() { is_progress_off = true; }

void Progress::show(uint64_t done, uint64_t total) {
  const auto percent = static_cast<int>(
      done >= total ? 100 : 100 * static_cast<double>(done) / static_cast<double>(total));
  if (is_progress_off || percent == shown_ || time_at_work() < std::chrono::seconds(1)) return;
  // Not into a file, and not from the background.
  if (tcgetpgrp(STDERR_FILENO) != getpgrp()) return;
  shown_ = percent;
  write_all(STDERR_FILENO, fmt::format("\rgpumem: {}, {}%\x1b[K", work_, percent));
}

}  // namespace gpumem
