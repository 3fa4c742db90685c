// The walker's stacks against those of glibc's backtrace(), which is libgcc's unwinder.
#include <alloca.h>
#include <execinfo.h>

#include <csignal>
#include <functional>
#include <thread>
#include <vector>

#include "shim/stacks/walker.h"
#include "test/unit/catch.h"

using namespace gpumem::shim;

namespace {

struct Tally {
  Walker walker;
  size_t same = 0;
  size_t different = 0;
  size_t refused = 0;
  // With this, each stack is given its place here as its number.
  std::optional<std::vector<std::vector<void*>>> numbered;
  size_t told_by_number = 0;
};

// The two differ in their first frames, which are in this function or in a sanitizer.
[[gnu::noinline]] void compare(Tally& tally) {
  Trace trace;
  std::vector<void*> expected(2 * size_t{Trace::kDeepest});
  expected.resize(backtrace(expected.data(), static_cast<int>(expected.size())));
  expected.erase(expected.begin(), std::ranges::find(expected, __builtin_return_address(0)));
  expected.resize(std::min<size_t>(expected.size(), Trace::kDeepest - 1));
  if (!tally.walker.walk(trace, frame_rule)) {
    ++tally.refused;
    return;
  }
  std::vector<void*> frames(trace.frames, trace.frames + trace.size);
  if (tally.numbered && trace.number) {
    frames = tally.numbered->at(*trace.number);
    ++tally.told_by_number;
  } else if (tally.numbered) {
    tally.walker.give_number(tally.walker.latest(), tally.numbered->size());
    tally.numbered->push_back(frames);
  }
  const bool same = std::ranges::equal(std::span(frames).subspan(1), expected);
  ++(same ? tally.same : tally.different);
}

// Each pair of bits chooses a kind of frame.
[[gnu::noinline]] void wander(Tally& tally, uint64_t path, int depth);

[[gnu::noinline]] void with_alloca(Tally& tally, uint64_t path, int depth) {
  void* room = alloca(path % 1000 + 1);
  wander(tally, path, depth);
  asm volatile("" : : "r"(room) : "memory");
}

[[gnu::noinline]] void with_cleanup(Tally& tally, uint64_t path, int depth) {
  const std::string held(path % 100, 'x');
  std::function([&] { wander(tally, path + held.size() / 100, depth); })();
}

[[gnu::noinline]] void through_libc(Tally& tally, uint64_t path, int depth) {
  std::function<void()> rest = [&] { wander(tally, path, depth); };
  int two[] = {1, 2};
  // Once only: a sanitizer compares again, to check.
  const auto call = [](const void*, const void*, void* work) {
    if (const auto once = std::exchange(*static_cast<std::function<void()>*>(work), {})) once();
    return 0;
  };
  qsort_r(two, 2, sizeof(int), call, &rest);
}

void wander(Tally& tally, uint64_t path, int depth) {
  if (depth == 0) return compare(tally);
  constexpr decltype(&wander) kKinds[] = {wander, with_alloca, with_cleanup, through_libc};
  kKinds[path % 4](tally, std::rotr(path, 2), depth - 1);
  asm volatile("");
}

void wander_widely(Tally& tally) {
  uint64_t random = 1;
  for (int round = 0; round < 2000; ++round) {
    random = random * 6364136223846793005 + 1442695040888963407;
    wander(tally, random >> 8, round % 60);
  }
}

}  // namespace

TEST_CASE("the walker gives libgcc's stacks, whatever it guessed from the last one") {
  Tally tally;
  wander_widely(tally);
  tally.walker.forget();
  std::thread(wander_widely, std::ref(tally)).join();
  CHECK(tally.different == 0);
  CHECK(tally.same == 4000);
}

TEST_CASE("the walker tells a stack that comes again by its number, and no other") {
  Tally tally;
  tally.numbered.emplace();
  // Many of these 256 stacks have the same depth.
  for (uint64_t visit = 0; visit < 768; ++visit) {
    if (visit == 512) tally.walker.forget();
    wander(tally, visit % 256, 4);
  }
  CHECK(tally.same == 768);
  CHECK(tally.told_by_number >= 256);
  CHECK(tally.numbered->size() > 256);
}

TEST_CASE("the walker's numbers stay right when it has more stacks than it keeps") {
  Tally tally;
  tally.numbered.emplace();
  for (uint64_t visit = 0; visit < 12'000; ++visit)
    wander(tally, visit / 2 * 0x9e3779b97f4a7c15, 40);
  CHECK(tally.same == 12'000);
  CHECK(tally.told_by_number > 5900);
}

TEST_CASE("the walker refuses a stack that goes through a signal's frame") {
  static Tally tally;
  std::signal(SIGUSR1, [](int) { compare(tally); });  // NOLINT(*signal-handler): raise() waits
  raise(SIGUSR1);
  CHECK(tally.refused == 1);
}

TEST_CASE("the walker reads nothing beyond the stack, whatever a rule says") {
  const auto kind =
      GENERATE(FrameRule::Kind::from_stack_pointer, FrameRule::Kind::from_frame_pointer);
  static FrameRule wrong;
  wrong = {UINT16_MAX, 1, kind};
  Trace trace;
  CHECK_FALSE(Walker().walk(trace, [](uintptr_t) { return wrong; }));
}
