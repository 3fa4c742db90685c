#include "analyzer/document/sealed.h"

#include "gpumem/format/bytes.h"

namespace gpumem {
namespace {

constexpr const char* kSealKey = "checksum";

// Of the value as it reads back, whatever its layout in the file.
std::string seal_of(const Json& json) {
  const std::string text = json.dump(-1, ' ', true, Json::error_handler_t::replace);
  return fmt::format("{:08x}", format::checksum(format::as_bytes(text)));
}

}  // namespace

std::string sealed_text(Json json) {
  const std::string seal = seal_of(json);
  json[kSealKey] = seal;
  return json_text(json);
}

void check_seal(const Document& document) {
  if (!document.json().contains(kSealKey)) return;
  Json rest = document.json();
  rest.erase(kSealKey);
  if (document.json()[kSealKey] != seal_of(rest))
    throw Error("{} is damaged: its checksum does not fit", document.path().string());
}

}  // namespace gpumem
