#include "sim/private_calls.h"

#include "sim/driver/copy.h"
#include "sim/driver/device.h"
#include "sim/driver/read_back.h"
#include "sim/driver/record.h"
#include "sim/driver/storage.h"
#include "sim/driver/uploads.h"

void gpumem_sim_note(sim::Note list, const char* text) {
  // The file guard may come here from a signal handler, or from the writing of the record.
  if (!sim::this_thread().holds_lock) sim::locked([&] { sim::record_note(list, text); });
}

bool gpumem_sim_range(sim::Assumed what, sim::SizeRange* range) {
  return sim::locked([&] {
           const auto& machine = sim::configuration().machine;
           if (!machine) sim::fail(CUDA_ERROR_NO_DEVICE);
           *range = machine->profile->range(what);
         }) == CUDA_SUCCESS;
}

void gpumem_sim_assume(sim::Assumed what, const sim::SizeRange& bytes) {
  sim::locked([&] { sim::record_assumed(what, bytes); });
}

int gpumem_sim_move(void* to, const void* from, size_t size) {
  return sim::enter(CU_STREAM_LEGACY, [&] {
    if (!from) return sim::fill({sim::address_of(to), 0, 0, 1, size, 1, nullptr});
    sim::copy(to, from, size);
    sim::forget_read_backs();
  });
}

void gpumem_sim_distrust_uploads() {
  sim::locked([] { sim::distrust_uploads(); });
}

const uint64_t* gpumem_sim_launches() { return &sim::this_thread().launches; }

void gpumem_sim_answer(int64_t count) {
  sim::this_thread().has_answer = count >= 0;
  sim::this_thread().answer = count;
}

bool gpumem_sim_read_back(void* result, size_t size, const char* type) {
  sim::note_read_back({.start = static_cast<std::byte*>(result), .width = size, .type = type});
  return sim::serve_read_backs();
}
