// The job of `gpumem run --world-size`, of which only some ranks run.
//
// The command describes it in GPUMEM_WORLD_SIZE, _RANKS (those that run), _RANK (this one),
// _PER_HOST and _CARDS (those that this rank's host has). In GPUMEM_WORLD_FOLDER, empty files say
// that a rank has `joined-R` or `ended-R`, or that it did not run and `differs-R` from those that
// did.
#pragma once

#include <string>
#include <vector>

namespace sim::libraries {

// Without the option, every rank runs and all are on one host.
bool is_partial_world();
bool runs(int job_rank);
bool has_ended(int job_rank);
int host_of(int job_rank);

// The job's rank for each rank of the communicator that this thread is making.
std::vector<int> members_of_new(int rank, int ranks);
// The same for a split, where the colours of absent ranks are known only to the framework.
std::vector<int> members_of_split();

// Ranks agree on it without a unique id, which may have been an absent rank's to make.
std::string name_of_new(const std::vector<int>& members);

// For the current device.
void note_joined();

}  // namespace sim::libraries

// The framework says which group the thread works for, and with which rank of the job it is about
// to talk alone, or -1. NCCL's own calls tell neither.
extern "C" void gpumem_nccl_expect(const int* members, int count, int peer);
