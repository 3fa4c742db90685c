// The live counters, as another process reads them and asks for resets.
#include <memory>
#include <thread>

#include "gpumem/format/bytes.h"
#include "gpumem/format/shared_counters.h"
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
