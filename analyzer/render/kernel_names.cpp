#include "analyzer/render/kernel_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "analyzer/report/frames.h"

namespace gpumem::render {
namespace {

constexpr size_t kLongestKept = 60;
constexpr size_t kFirstWords = 2;

// The names and numbers after the kernel's own name, without their namespaces.
std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  const auto is_of_word = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '#';
  };
  while (!text.empty()) {
    const size_t length = std::ranges::find_if_not(text, is_of_word) - text.begin();
    if (length > 0 && !text.substr(length).starts_with("::"))
      words.emplace_back(text.substr(0, length));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return words;
}

// Not what nearly every kernel of PyTorch, CUB or Thrust has.
bool is_telling(const std::string& word) {
  constexpr const char* kCommon[] = {
      "anonymous",      "namespace",        "lambda",       "operator", "unsigned", "double",
      "TensorIterator", "OffsetCalculator", "gpu_kernel",   "BFloat16", "LoadWith", "StoreWith",
      "policy",         "Policy",           "func_wrapper", "ReduceOp"};
  constexpr size_t kShortest = 6;
  return word.size() >= kShortest && !word.ends_with("naryFunctor") &&
         std::ranges::none_of(kCommon,
                              [&](const char* one) { return word.find(one) != word.npos; });
}

struct Name {
  std::string own;
  std::vector<std::string> words;
  std::vector<std::string> shown;

  void show(const std::string& word) {
    if (std::ranges::count(shown, word) == 0) shown.push_back(word);
  }
  std::string text() const {
    return shown.empty() ? own : fmt::format("{}<{}>", own, fmt::join(shown, ", "));
  }
};

// Each gets the first word at which they differ, until all do.
void tell_apart(const std::vector<Name*>& alike, size_t from) {
  for (size_t at = from; alike.size() > 1; ++at) {
    std::map<std::string, std::vector<Name*>> by_word;
    for (Name* name : alike)
      by_word[at < name->words.size() ? name->words[at] : ""].push_back(name);
    if (by_word.size() == 1 && by_word.contains("")) return;
    if (by_word.size() == 1) continue;
    for (const auto& [word, names] : by_word) {
      if (word.empty()) continue;
      for (Name* name : names) name->shown.push_back(word);
      tell_apart(names, at + 1);
    }
    return;
  }
}

}  // namespace

std::vector<std::string> short_kernel_names(const std::vector<std::string>& names) {
  std::map<std::string, Name> long_ones;
  std::map<std::string, std::vector<Name*>> by_text;
  for (const std::string& whole : std::set(names.begin(), names.end())) {
    if (whole.size() <= kLongestKept || whole.find('<') == whole.npos) continue;
    Name& name = long_ones[whole];
    name.own = report::short_name(whole);
    name.own.erase(0, name.own.rfind(':') + 1);
    name.words = words_of(
        std::string_view(whole).substr(std::min(whole.find(name.own + "<"), whole.find('<'))));
    for (const std::string& word : name.words) {
      if (word != name.own && is_telling(word) && name.shown.size() < kFirstWords) name.show(word);
    }
    by_text[name.text()].push_back(&name);
  }
  for (const auto& [text, alike] : by_text) tell_apart(alike, 0);
  std::vector<std::string> texts;
  texts.reserve(names.size());
  for (const std::string& whole : names)
    texts.push_back(long_ones.contains(whole) ? long_ones[whole].text() : whole);
  return texts;
}

}  // namespace gpumem::render
