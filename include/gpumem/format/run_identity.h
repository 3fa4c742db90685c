// Which run a process belongs to. The first process of a run, `gpumem run` or the first to load
// the shim, is its origin: it settles the identity and exports it to all that it starts. Under a
// launcher each rank is an origin, and they share the run's id.
#pragma once

#include <sys/random.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <initializer_list>
#include <optional>

#include "gpumem/base/text.h"
#include "gpumem/format/variables.h"

namespace gpumem::format {

// The value for kRunDevicesVariable: "=" and CUDA_VISIBLE_DEVICES, or "unset".
inline Text describe_visible_devices() {
  const char* devices = std::getenv("CUDA_VISIBLE_DEVICES");
  return devices != nullptr ? Text::format("=%s", devices) : Text("unset");
}

inline Text random_nonce() {
  uint64_t bits = 0;
  if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) != sizeof bits) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    bits = (now.tv_sec * 1'000'000'000ULL + now.tv_nsec) * 0x9e3779b97f4a7c15 ^ getpid();
  }
  return Text::format("%012" PRIx64, bits >> 16);
}

// The innermost launcher's variable comes first: torchrun may itself run under mpirun or srun.
inline std::optional<uint64_t> launcher_rank() {
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (const auto rank = number_variable(name)) return rank;
  }
  // A batch script has a SLURM_PROCID too, but is no rank of anything.
  return variable("SLURM_STEP_ID") != nullptr ? number_variable("SLURM_PROCID") : std::nullopt;
}

// Empty unless a launcher started this process as one rank of a job.
inline Text launcher_job() {
  if (!launcher_rank()) return {};
  if (const char* id = variable("TORCHELASTIC_RUN_ID")) {
    // Without a rendezvous id it is "none" in every job; the ranks' common parent is not.
    if (std::strcmp(id, "none") == 0) return Text::format("torchrun-pid%d", getppid());
    // Users reuse an id, and a job with more ranks must not join the last one's capture.
    return Text::format("torchrun-%s-of-%" PRIu64, id, number_variable("WORLD_SIZE").value_or(0));
  }
  for (const char* name : {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}) {
    if (const char* id = variable(name)) return Text::format("mpi-%s", id);
  }
  const char* job = variable("SLURM_JOB_ID");
  const char* step = variable("SLURM_STEP_ID");
  if (job != nullptr && step != nullptr) return Text::format("slurm-%s.%s", job, step);
  for (const char* name : {"PMI_JOBID", "PMI_KVSNAME"}) {
    if (const char* id = variable(name)) return Text::format("mpi-%s", id);
  }
  // MPICH names the job only over its socket; the ranks of one host share a proxy.
  return variable("PMI_RANK") != nullptr ? Text::format("mpi-pid%d", getppid()) : Text();
}

struct RunIdentity {
  Text id;
  // "RANDOM", or "rankN.RANDOM" under a launcher. A launcher's id can outlive a run (two programs
  // in one job step), so a second origin for the same rank is taken as another run.
  Text origin;

  // A `given_id` is shared by whoever is given it.
  static RunIdentity begin(const char* given_id) {
    if (given_id != nullptr) return {Text(given_id), random_nonce()};
    Text job = launcher_job();
    if (job.empty()) return {random_nonce(), random_nonce()};
    return {std::move(job), Text::format("rank%" PRIu64 ".%s", launcher_rank().value_or(0),
                                         random_nonce().c_str())};
  }
};

}  // namespace gpumem::format
