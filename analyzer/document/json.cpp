#include "analyzer/document/json.h"

#include "analyzer/base/strings.h"

namespace gpumem {

std::string json_text(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

std::string JsonPlace::text() const {
  if (outer == nullptr) return std::string(name);
  return outer->text() + (name.empty() ? fmt::format("[{}]", index) : fmt::format(".{}", name));
}

std::string valid_utf8(const std::string& text) {
  const bool ascii = std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
  return ascii ? text : Json::parse(json_text(text)).get<std::string>();
}

}  // namespace gpumem
