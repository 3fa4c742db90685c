// JSON files of a capture that carry a "checksum", so that a damaged digit is not believed.
#pragma once

#include "analyzer/document/json.h"

namespace gpumem {

std::string sealed_text(Json json);

// Throws if it has a checksum that does not fit. Files from before there were any have none.
void check_seal(const Document& document);

template <class T>
std::string sealed_text(const T& value, std::string_view kind, int version) {
  return sealed_text(encode_document(value, kind, version));
}

template <class T>
T read_sealed(const Document& document, std::string_view kind, int newest) {
  document.require(kind, newest);
  check_seal(document);
  return decode_document<T>(document, kind, newest);
}

template <class T>
T read_sealed(const Path& path, std::string_view kind, int newest) {
  return read_sealed<T>(Document(path), kind, newest);
}

}  // namespace gpumem
