// The live counters, as another process reads them and asks for resets.
#include <memory>
#include <mutex>
#include <thread>

#include "gpumem/format/bytes.h"
#include "gpumem/format/shared_counters.h"
#include "shim/base/lock.h"
#include "test/unit/catch.h"

using namespace gpumem;

TEST_CASE("a reader of the shared counters never sees half an update") {
  const auto account = std::make_unique<format::SharedAccount>();
  std::atomic<bool> done = false;
  std::thread writer([&] {
    for (uint64_t step = 1; step <= 200'000; ++step)
      account->publish({step, step, step, step, step});
    done = true;
  });
  size_t torn = 0;
  while (!done) {
    const auto seen = account->read();
    torn += seen && (seen->current != seen->peak || seen->peak != seen->failures) ? 1 : 0;
  }
  writer.join();
  CHECK(torn == 0);
  CHECK(account->read().value_or(format::Counters{}).frees == 200'000);
}

TEST_CASE("a reset shows at once, and starts from the level before the next update") {
  const auto account = std::make_unique<format::SharedAccount>();
  const auto peak = [&] { return account->read().value_or(format::Counters{}).peak; };
  account->publish({.current = 900});
  account->publish({.current = 50});
  CHECK(peak() == 900);
  account->ask_reset();
  CHECK(peak() == 50);
  account->publish({.current = 10});
  CHECK(peak() == 50);
}

TEST_CASE("a guarded word that counts from zeros can be read at every count") {
  format::GuardedWord word{};
  const uint64_t start = GENERATE(uint64_t{0}, (uint64_t{1} << 32) - 300);
  if (start != 0) word.store(start);
  size_t wrong = 0;
  for (uint64_t count = start + 1; count <= start + 70'000; ++count) {
    word.increment();
    wrong += word.load() != count ? 1 : 0;
  }
  CHECK(wrong == 0);
}

TEST_CASE("the lock lets one thread in at a time, and leaves errno alone") {
  constexpr uint64_t kThreads = 8;
  constexpr uint64_t kRounds = 20'000;
  gpumem::shim::Lock lock;
  uint64_t entries = 0;
  uint64_t changed_errnos = 0;
  std::vector<std::jthread> threads;
  while (threads.size() < kThreads) {
    threads.emplace_back([&] {
      for (uint64_t round = 0; round < kRounds; ++round) {
        errno = EDOM;
        const std::lock_guard held(lock);
        changed_errnos += errno != EDOM ? 1 : 0;
        const uint64_t before = entries;
        // Longer than a waiter's longest sleep.
        if (round % 5000 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(3));
        entries = before + 1;
      }
    });
  }
  threads.clear();
  CHECK(entries == kThreads * kRounds);
  CHECK(changed_errnos == 0);
}
