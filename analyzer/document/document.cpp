#include "analyzer/document/document.h"

#include <algorithm>
#include <charconv>

#include "analyzer/base/strings.h"
#include "analyzer/document/encoding.h"
#include "analyzer/document/json_reader.h"
#include "analyzer/document/yaml.h"

namespace gpumem {
namespace {

// From this size on, a file of the kinds that may be long is not held whole.
constexpr size_t kLongDocument = size_t{16} << 20;
constexpr size_t kMostValuesOfLongDocument = 100'000'000;

// Its first words, without space, quotes or a byte order mark.
std::string opening_of(const std::string& bytes) {
  std::string start = replaced(bytes.substr(0, 100), "\ufeff", "");
  std::erase_if(start, [](unsigned char byte) { return std::isspace(byte) != 0 || byte == '"'; });
  return start;
}

// A file with a YAML name is JSON only if all of it is, since YAML too may begin with a brace.
bool is_json(const Path& path, std::string_view text) {
  return trimmed(text).find_first_of("{[/") == 0 &&
         (!has_yaml_name(path) || Json::accept(text, /*ignore_comments=*/true));
}

// Text that is pasted from a page has spaces that do not break, where YAML needs real ones.
std::string with_real_spaces(const std::string& text) {
  constexpr std::string_view kNoBreak = "\u00a0";
  std::string out;
  bool indenting = true;
  for (size_t index = 0; index < text.size(); ++index) {
    const bool mend =
        text.compare(index, kNoBreak.size(), kNoBreak) == 0 && (indenting || out.back() == ':');
    out += mend ? ' ' : text[index];
    if (mend) index += kNoBreak.size() - 1;
    indenting = out.back() == '\n' || (indenting && (out.back() == ' ' || out.back() == '-'));
  }
  return out;
}

}  // namespace

bool has_yaml_name(const Path& path) {
  const std::string ending = lower_case(path.extension().string());
  return ending == ".yaml" || ending == ".yml";
}

Document::Document(Path path, const LongDocuments& longer) : path_(std::move(path)) {
  InputFile file(path_);
  std::string bytes = file.take(kLongDocument);
  if (bytes.size() >= kLongDocument) {
    const std::string start = opening_of(bytes);
    is_json_ = start.starts_with('{');
    for (const std::string_view kind : longer.kinds) {
      if (start.substr(is_json_ ? 1 : 0).starts_with(fmt::format("schema:{}", kind))) {
        read_in_pieces(bytes, file, longer.shrinker);
        return;
      }
    }
  }
  read(file.rest(std::move(bytes), kLargestDocument), longer.shrinker);
}

void Document::read(std::string bytes, const Shrinker& shrinker) {
  std::optional<std::string> text = decoded_text(std::move(bytes));
  if (!text || trimmed(*text).empty()) {
    throw Error("{} is not valid JSON or YAML: it is {}", path_.string(),
                text ? "empty" : "not text in UTF-8 or UTF-16");
  }
  is_json_ = is_json(path_, *text);
  text_ = is_json_ ? std::move(*text) : with_real_spaces(*text);
  try {
    json_ = std::move(parse(TreeBuilder({}, shrinker)).root());
  } catch (const BadText& bad) {
    throw Error("{}: {}", at(bad.offset), bad.why);
  }
}

void Document::read_in_pieces(const std::string& start, InputFile& file, const Shrinker& shrinker) {
  TreeBuilder tree({}, shrinker, kMostValuesOfLongDocument);
  const MoreText more = [&] { return file.next(); };
  try {
    is_json_ ? parse_json(start, tree, more) : parse_yaml(start, tree, more);
  } catch (const BadText& bad) {
    throw Error("{}: byte {}: {}", path_.string(), grouped(bad.offset + 1), bad.why);
  }
  json_ = std::move(tree.root());
}

TreeBuilder Document::parse(TreeBuilder tree) const {
  is_json_ ? parse_json(text_, tree) : parse_yaml(text_, tree);
  return tree;
}

std::string Document::at(size_t offset) const {
  const size_t last = text_.find_last_not_of(" \t\n");
  const std::string_view before = std::string_view(text_).substr(0, std::min(offset, last));
  return fmt::format("{}: line {}", path_.string(), std::ranges::count(before, '\n') + 1);
}

std::string Document::locate(const Route& route) const {
  return route.empty() ? path_.string() : at(parse(TreeBuilder(route)).found_offset());
}

std::string Document::schema() const {
  for (const auto& member : json_.items()) {
    if (lower_case(member.key()) == "schema" && member.value().is_string()) return member.value();
  }
  return "";
}

bool Document::is_a(std::string_view kind, int newest) const {
  const std::string given = lower_case(trimmed(schema()));
  uint64_t version = 0;
  const char* end = given.data() + given.size();
  if (!given.starts_with(kind) ||
      std::from_chars(given.data() + kind.size(), end, version).ptr != end || version == 0)
    return false;
  if (version > static_cast<uint64_t>(newest)) throw NewerFormat(path_, version, newest);
  return true;
}

void Document::require(std::string_view kind, int newest) const {
  if (is_a(kind, newest)) return;
  throw Error(
      "{} is not a {}{} file: {}", path_.string(), kind, newest,
      schema().empty() ? "it has no \"schema\"" : "its \"schema\" is " + schema().substr(0, 80));
}

}  // namespace gpumem
