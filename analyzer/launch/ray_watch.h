// A Ray cluster starts a job's workers itself. If it was running before the job, they are no
// children of the program, and nothing else would show that they are missing.
#pragma once

#include "analyzer/base/io.h"
#include "analyzer/launch/family.h"

namespace gpumem::launch {

class RayWatch {
 public:
  void look(const std::vector<Family::Member>& members);
  // Whether the program has used a cluster that it did not start.
  bool saw_outside_cluster() const { return has_driver_ && !has_cluster_; }

 private:
  bool has_driver_ = false;
  bool has_cluster_ = false;
};

// For a program that used such a cluster: a sentence, unless a worker has recorded in the folder.
std::optional<std::string> missing_ray_workers(const Path& folder);

}  // namespace gpumem::launch
