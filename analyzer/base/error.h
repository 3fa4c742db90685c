// A failure that the user can act on. Its message is one line: the cause, then the remedy.
#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <optional>
#include <stdexcept>
#include <string>
#include <system_error>

namespace gpumem {

class Error : public std::runtime_error {
 public:
  template <class... Arguments>
  explicit Error(fmt::format_string<Arguments...> pattern, Arguments&&... arguments)
      : std::runtime_error(
            without_nul(fmt::format(pattern, std::forward<Arguments>(arguments)...))) {}

  // For an exit status other than the command's usual one for failure.
  Error with_status(int status) && {
    status_ = status;
    return std::move(*this);
  }
  std::optional<int> status() const { return status_; }

 private:
  // what() would end there.
  static std::string without_nul(std::string text) {
    for (size_t at = text.find('\0'); at != std::string::npos; at = text.find('\0', at))
      text.replace(at, 1, "\\x00");
    return text;
  }

  std::optional<int> status_;
};

// Never passed over as damage: reading the rest could give a wrong figure.
class NewerFormat : public Error {
 public:
  NewerFormat(const std::string& path, uint64_t version, uint64_t newest)
      : Error("{} has format version {}, and this gpumem reads up to {}; use a newer gpumem", path,
              version, newest) {}
};

inline std::string errno_text(int error = errno) { return std::generic_category().message(error); }

}  // namespace gpumem
