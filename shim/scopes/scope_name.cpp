#include "shim/scopes/scope_name.h"

#include <strings.h>

#include <algorithm>
#include <initializer_list>

namespace gpumem::shim {
namespace {

bool is_lower(char byte) { return byte >= 'a' && byte <= 'z'; }
bool is_letter(char byte) { return is_lower(static_cast<char>(byte | 0x20)); }

// Whether the text ends with one of the words, in snake_case, CamelCase or plain prose.
bool ends_with_word(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    if (text.size() < word.size()) return false;
    const size_t start = text.size() - word.size();
    return strncasecmp(text.data() + start, word.data(), word.size()) == 0 &&
           (start == 0 || !is_letter(text[start - 1]) ||
            (is_lower(text[start - 1]) && !is_lower(text[start])));
  });
}

bool has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  for (size_t end = 1; end <= name.size(); ++end) {
    const bool word_ends = end == name.size() || !is_lower(name[end]);
    if (word_ends && ends_with_word({name.data(), end}, words)) return true;
  }
  return false;
}

}  // namespace

bool is_named_like_a_step(std::string_view name) {
  return has_word(name, {"step", "iter", "iteration"}) && !is_named_like_a_chore(name) &&
         !has_word(name, {"eval", "val", "validation", "test", "opt", "optimizer", "scheduler",
                          "solver"});
}

bool is_named_like_a_chore(std::string_view name) {
  return has_word(name, {"load", "loader", "read", "prefetch", "init", "setup", "build", "compile",
                         "warmup", "save", "checkpoint"});
}

size_t length_before_count(std::string_view name) {
  const size_t count = name.find_last_not_of("0123456789") + 1;
  if (count == name.size()) return count;
  const std::string_view before(name.data(), count);
  const std::string_view word(name.data(), before.find_last_not_of(" _-#:=") + 1);
  // "step1" and "step2" are more often the parts of one procedure.
  const bool counted = ends_with_word(word, {"iter", "iteration", "batch", "epoch", "frame"}) ||
                       (word.size() < count && ends_with_word(word, {"step"}));
  return counted ? count : name.size();
}

}  // namespace gpumem::shim
