#include "shim/ledger/ledger.h"

#include <map>
#include <memory>
#include <random>

#include "shim/ledger/array_size.h"
#include "shim/ledger/graph_order.h"
#include "test/unit/catch.h"

using namespace gpumem;
using namespace gpumem::shim;

namespace {

constexpr Place kDevice{0, format::Kind::plain};
constexpr ContextId kContext{1};

struct Books {
  const format::Counters& counters(format::Account account = 0) const {
    return recorder->totals().counters(account);
  }
  Ledger::Undo release(Name name) {
    Ledger::Undo undo;
    ledger.release(name, undo);
    return undo;
  }

  std::unique_ptr<Recorder> recorder = std::make_unique<Recorder>();
  Ledger ledger{*recorder};
};

}  // namespace

TEST_CASE_METHOD(Books, "a refused free leaves the block as it was") {
  ledger.allocate({Space::address, 0x1000}, 100, kDevice, kContext);
  const Ledger::Undo undo = release({Space::address, 0x1000});
  CHECK(counters().current == 0);
  ledger.restore(undo);
  CHECK(counters().current == 100);
  CHECK(counters().frees == 0);
  release({Space::address, 0x1000});
  CHECK(counters().frees == 1);
}

TEST_CASE_METHOD(Books, "an unknown address frees nothing, nor does an array's number") {
  ledger.allocate({Space::array, 0x1000}, 100, kDevice, kContext);
  CHECK(release({Space::address, 0x1000}).empty());
  CHECK(counters().current == 100);
}

TEST_CASE_METHOD(Books, "an address that comes twice shows that a free was missed") {
  ledger.allocate({Space::address, 0x1000}, 100, kDevice, kContext);
  CHECK_FALSE(recorder->unreliable());
  ledger.allocate({Space::address, 0x1000}, 30, kDevice, kContext);
  CHECK(recorder->unreliable());
  CHECK(counters().current == 30);
}

TEST_CASE_METHOD(Books, "a block on an unknown device is not charged to a wrong one") {
  ledger.allocate({Space::address, 0x1000}, 100, {format::kAccounts, format::Kind::pool}, kContext);
  CHECK(recorder->unreliable());
  CHECK(recorder->totals().events() == 0);
}

TEST_CASE_METHOD(Books, "a mapping keeps memory alive after its handle is released and reused") {
  ledger.allocate_shared({Space::handle, 7}, 64, kDevice, ContextId::none);
  ledger.map(0x1000, 64, 7);
  release({Space::handle, 7});
  ledger.allocate_shared({Space::handle, 7}, 5, kDevice, ContextId::none);
  CHECK(counters().current == 69);
  Ledger::Undo undo;
  ledger.unmap(0x1000, 64, undo);
  CHECK(counters().current == 5);
  CHECK_FALSE(recorder->unreliable());
}

TEST_CASE_METHOD(Books, "an unmap spans holes, stops at its end, and can be taken back") {
  for (const uint64_t start : {0x100, 0x300, 0x400}) {
    ledger.allocate_shared({Space::handle, start}, 0x100, kDevice, ContextId::none);
    ledger.map(start, 0x100, start);
    release({Space::handle, start});
  }
  for (int round = 0; round < 2; ++round) {
    Ledger::Undo undo;
    ledger.unmap(0x100, 0x300, undo);
    CHECK(counters().current == 0x100);
    ledger.restore(undo);
    CHECK(counters().current == 0x300);
  }
}

TEST_CASE_METHOD(Books,
                 "a teardown takes its own context's blocks, however often they were opened") {
  ledger.allocate({Space::address, 1}, 1, kDevice, kContext);
  ledger.allocate({Space::address, 2}, 20, kDevice, ContextId{2});
  ledger.allocate({Space::address, 3}, 300, kDevice, ContextId::none);
  ledger.import_address(4, 4000, kContext);
  ledger.import_address(4, 4000, kContext);
  Ledger::Undo undo;
  ledger.tear_down(kContext, undo);
  CHECK(counters().current == 320);
  CHECK(counters(format::kImported).current == 0);

  ledger.restore(undo);
  release({Space::address, 4});
  CHECK(counters(format::kImported).current == 4000);
  release({Space::address, 4});
  CHECK(counters(format::kImported).current == 0);
}

TEST_CASE("an array's size follows from its descriptor") {
  const auto size = [](CUDA_ARRAY3D_DESCRIPTOR array, unsigned levels = 1) {
    return array_size(array, levels).value_or(UINT64_MAX);
  };
  CHECK(size({100, 0, 0, CU_AD_FORMAT_FLOAT, 4, 0}) == 1600);
  CHECK(size({1920, 1080, 0, CU_AD_FORMAT_NV12, 3, 0}) == 3'110'400);
  // Two by two blocks of eight bytes, and of sixteen.
  CHECK(size({5, 8, 0, CU_AD_FORMAT_BC1_UNORM, 4, 0}) == 32);
  CHECK(size({5, 8, 0, CU_AD_FORMAT_BC7_UNORM, 4, 0}) == 64);
  CHECK(size({4, 4, 4, CU_AD_FORMAT_SIGNED_INT8, 1, 0}, 99) == 64 + 8 + 1);
  CHECK(size({4, 4, 6, CU_AD_FORMAT_SIGNED_INT8, 1, CUDA_ARRAY3D_CUBEMAP}, 3) == 96 + 24 + 6);
  CHECK(size({2, 2, 8, CU_AD_FORMAT_SIGNED_INT8, 1, CUDA_ARRAY3D_LAYERED}, 99) == 32 + 8 + 8 + 8);
  CHECK(size({4, 4, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_DEFERRED_MAPPING}) == 0);
  CHECK(size({4, 4, 0, static_cast<CUarray_format>(0x7777), 1, 0}) == UINT64_MAX);
}

TEST_CASE("of a graph's ready nodes the earliest made goes first") {
  Vec<Edge> edges;
  for (const Edge edge : {Edge{3, 1}, Edge{0, 3}, Edge{1, 4}, Edge{2, 4}})
    REQUIRE(edges.push(edge));
  Vec<uint32_t> order;
  REQUIRE(order_nodes(5, edges, order));
  CHECK(std::vector(order.begin(), order.end()) == std::vector<uint32_t>{0, 2, 3, 1, 4});
}

TEST_CASE("the flat map agrees with std::map") {
  std::mt19937_64 random(1);  // NOLINT(*-random-generator-seed): the test must repeat
  FlatMap<uint64_t> ours;
  std::map<uint64_t, uint64_t> theirs;
  for (uint64_t step = 0; step < 100'000; ++step) {
    const uint64_t key = random() % 500 << 21;
    if (step % 5000 == 0) {
      ours.erase_if([](uint64_t, uint64_t value) { return value % 3 == 0; });
      std::erase_if(theirs, [](const auto& entry) { return entry.second % 3 == 0; });
    } else if (random() % 2 == 0) {
      ours.set(key, theirs[key] = step);
    } else {
      ours.erase(key);
      theirs.erase(key);
    }
    const uint64_t probe = random() % 500 << 21;
    const uint64_t* found = ours.find(probe);
    REQUIRE((found != nullptr ? *found : 0) == (theirs.contains(probe) ? theirs[probe] : 0));
  }
  CHECK(ours.size() == theirs.size());
}

TEST_CASE("the clock stays within a few microseconds of the real one") {
  Clock clock;
  uint64_t outside = 0;
  for (const uint64_t start = read_clock(CLOCK_MONOTONIC);;) {
    const uint64_t before = read_clock(CLOCK_MONOTONIC);
    const uint64_t ours = clock.now();
    const uint64_t after = read_clock(CLOCK_MONOTONIC);
    outside += ours + 5000 < before || ours > after + 5000 ? 1 : 0;
    if (after - start > 50'000'000) break;
  }
  CHECK(outside == 0);
}

namespace {

using format::Pool;
using Answer = Ledger::Answer;

struct StackedPools : Books {
  StackedPools() { ledger.allocate({Space::address, 0x1000}, 0x1000, kDevice, kContext); }
  const format::Counters& in_use() const { return counters(format::in_use_of(0)); }
};

}  // namespace

TEST_CASE_METHOD(StackedPools, "a block that another pool cuts up is no longer in use") {
  ledger.add_pool_block(0x1000, 100, Pool::rmm);
  ledger.add_pool_block(0x1100, 0x800, Pool::rmm);
  const uint64_t first = GENERATE(0x1100, 0x1200);
  CHECK(ledger.add_pool_block(first, 10, Pool::cupy) == Answer::done);
  CHECK(ledger.add_pool_block(0x1300, 20, Pool::cupy) == Answer::done);
  CHECK(in_use().current == 130);
  CHECK(ledger.remove_pool_block(first, Pool::cupy) == Answer::done);
  CHECK(in_use().current == 120);
  // The upper pool is destroyed with a block still in it.
  CHECK(ledger.remove_pool_block(0x1100, Pool::rmm) == Answer::done);
  CHECK(in_use().current == 100);
  CHECK(ledger.add_pool_block(0x1100, 0x800, Pool::rmm) == Answer::done);
  CHECK(in_use().current == 100 + 0x800);
}

TEST_CASE_METHOD(StackedPools, "a block that is taken for a pool never counts") {
  ledger.attribute_to({.caller = {}, .making = {.is_for_a_pool = true}});
  ledger.add_pool_block(0x1000, 0x800, Pool::rmm);
  const Pool upper = GENERATE(Pool::pytorch, Pool::rmm);
  ledger.add_pool_block(0x1000, 10, upper);
  CHECK(ledger.remove_pool_block(0x1000, upper) == Answer::done);
  CHECK(ledger.remove_pool_block(0x1000, Pool::rmm) == Answer::done);
  CHECK(ledger.remove_pool_block(0x1000, Pool::rmm) == Answer::unknown);
  CHECK(in_use().peak == 10);
  CHECK(in_use().current == 0);
}

TEST_CASE_METHOD(StackedPools, "a block that the program reports too may be freed in any order") {
  const Pool first = GENERATE(Pool::custom, Pool::cupy);
  ledger.add_pool_block(0x1000, 100, Pool::cupy);
  CHECK(ledger.add_pool_block(0x1000, 100) == Answer::done);
  CHECK(ledger.add_pool_block(0x1000, 100) == Answer::repeated);
  CHECK(ledger.remove_pool_block(0x1000, first) == Answer::done);
  CHECK(ledger.remove_pool_block(0x1000, first == Pool::cupy ? Pool::custom : Pool::cupy) ==
        Answer::done);
  CHECK(in_use().peak == 100);
  CHECK(in_use().current == 0);
}

TEST_CASE_METHOD(StackedPools, "a segment's blocks end with it, also after a refused free") {
  ledger.add_pool_block(0x1000, 100, Pool::cupy);
  ledger.restore(release({Space::address, 0x1000}));
  ledger.add_pool_block(0x1100, 10, Pool::cupy);
  ledger.remove_pool_block(0x1100, Pool::cupy);
  CHECK(in_use().current == 100);
  release({Space::address, 0x1000});
  CHECK(in_use().current == 0);
}
