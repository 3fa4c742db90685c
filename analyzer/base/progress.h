// A line on the terminal that tells how far the work is, once it has taken a second.
#pragma once

#include <cstdint>

namespace gpumem {

class Progress {
 public:
  explicit Progress(const char* work);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  // Erases the line.
  ~Progress();

  // It reads the clock, so not for every event.
  void show(uint64_t done, uint64_t total);

  static void turn_off();

 private:
  const char* work_;
  int shown_ = -1;
};

}  // namespace gpumem
