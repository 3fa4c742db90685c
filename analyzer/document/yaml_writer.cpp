// Not yaml-cpp's emitter, which leaves "123" and "no" unquoted and alters some characters.
#include <fmt/format.h>

#include <algorithm>

#include "analyzer/base/strings.h"
#include "analyzer/document/value_writer.h"
#include "analyzer/document/yaml.h"

namespace gpumem {
namespace {

bool can_be_plain(const std::string& text) {
  const auto is_safe = [](unsigned char byte) {
    return std::isalnum(byte) != 0 ||
           std::string_view(" _-./:<>").find(static_cast<char>(byte)) != std::string_view::npos;
  };
  if (text.empty() || std::isalpha(static_cast<unsigned char>(text[0])) == 0 ||
      !std::ranges::all_of(text, is_safe) || text.ends_with(' ') || text.ends_with(':') ||
      text.find(": ") != std::string::npos)
    return false;
  constexpr std::string_view kWords[] = {"y",   "n",    "yes",   "no",  "on",
                                         "off", "true", "false", "null"};
  // Some readers take e5 for a number.
  return std::ranges::count(kWords, lower_case(text)) == 0 &&
         text.find_first_not_of("eE-0123456789") != std::string::npos;
}

// JSON's escapes are YAML's too, but for pairs of surrogates.
std::string quoted(const Json& text) {
  const std::string json = json_scalar(text);
  const auto unit = [&](size_t at) { return std::stoul(json.substr(at + 2, 4), nullptr, 16); };
  std::string out;
  for (size_t index = 0; index < json.size();) {
    if (json.compare(index, 2, "\\u") == 0 && (unit(index) & 0xfc00) == 0xd800) {
      out += fmt::format("\\U{:08x}",
                         0x10000 + ((unit(index) & 0x3ff) << 10 | (unit(index + 6) & 0x3ff)));
      index += 12;
    } else {
      const size_t length = json[index] == '\\' ? 2 : 1;
      out.append(json, index, length);
      index += length;
    }
  }
  return out;
}

}  // namespace

std::string yaml_scalar(const Json& json) {
  if (!json.is_string()) return json_scalar(json);
  return can_be_plain(json.get_ref<const std::string&>()) ? json.get<std::string>() : quoted(json);
}

std::string yaml_text(const Json& json) {
  return written_text([&](const Writer& write) { ValueWriter(Syntax::yaml, write).add(json); });
}

}  // namespace gpumem
