// The program's processes, wherever they have gone: other groups and sessions, and orphans.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace gpumem::launch {

class Family {
 public:
  struct Member {
    pid_t pid;
    bool ended;  // and not reaped yet
  };

  // Before the program starts: from here on its orphans become our children, for us to reap.
  Family();

  // `helpers` are children of our own.
  void begin(pid_t program, const std::vector<pid_t>& helpers);

  bool has(pid_t pid) const;
  // Parents come before their children.
  std::vector<Member> members() const;

 private:
  bool is_root(pid_t child) const;

  pid_t program_ = 0;
  std::set<pid_t> helpers_;
  bool inherited_children_;
};

// The variable as the process was started with it, if that can be read.
std::optional<std::string> variable_of(pid_t pid, const char* name);

}  // namespace gpumem::launch
