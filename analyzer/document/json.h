// JSON for plain structs. A struct lists its fields once, in
//
//   void fields(auto& visit, Thing& value) { FIELD(name); … }
//
// and is written and read from that list. An empty optional is null.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/document/document.h"

namespace gpumem {

// ASCII only, so that it is safe on a terminal; invalid UTF-8 becomes U+FFFD.
std::string json_text(const Json& json);

#define FIELD(name) visit(#name, value.name)
// Left out, not null, when it has no value; so it may be absent when it is read.
#define OMISSIBLE_FIELD(name) visit(#name, value.name, true)
// An optional struct whose fields lie among this one's. A file from before they existed lacks
// them all, which shows by its lacking `key`.
#define FIELD_GROUP(name, key) visit(#key, value.name, json_detail::Group{})

namespace json_detail {

struct Group {};
template <class... Marks>
inline constexpr bool is_group = (std::is_same_v<Marks, Group> || ...);

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Parameters>
inline constexpr bool is_a<Template<Parameters...>, Template> = true;

template <class T>
inline constexpr bool is_scalar = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

// A type that is stored as a string.
template <class T>
concept Textual = requires(const T& value) { T::from_text(value.text()); };

// One that is stored as the list that it shares.
template <class T>
concept SharedList = requires(const T& value) { T(value.frames()); };

template <class T>
bool fits(const Json& json) {
  if constexpr (std::is_same_v<T, bool>) {
    return json.is_boolean();
  } else if constexpr (std::is_integral_v<T>) {
    return json.is_number_unsigned()
               ? std::in_range<T>(json.get<uint64_t>())
               : json.is_number_integer() && std::in_range<T>(json.get<int64_t>());
  } else if constexpr (std::is_floating_point_v<T>) {
    return json.is_number();
  } else if constexpr (std::is_same_v<T, std::string> || Textual<T>) {
    return json.is_string();
  } else {
    return is_a<T, std::vector> ? json.is_array() : json.is_object();
  }
}

}  // namespace json_detail

template <class T>
Json encode_json(const T& value) {
  using json_detail::is_a;
  if constexpr (json_detail::is_scalar<T>) {
    return value;
  } else if constexpr (json_detail::Textual<T>) {
    return value.text();
  } else if constexpr (json_detail::SharedList<T>) {
    return encode_json(value.frames());
  } else if constexpr (is_a<T, std::optional>) {
    return value ? encode_json(*value) : Json();
  } else if constexpr (is_a<T, std::vector>) {
    Json array = Json::array();
    for (const auto& item : value) array.push_back(encode_json(item));
    return array;
  } else {
    Json object = Json::object();
    const auto visit = [&](const char* name, const auto& field, auto... omissible) {
      Json json = encode_json(field);
      if (sizeof...(omissible) > 0 && json.is_null()) return;
      if constexpr (json_detail::is_group<decltype(omissible)...>) {
        for (auto& [key, item] : json.items()) object[key] = std::move(item);
      } else {
        object[name] = std::move(json);
      }
    };
    fields(visit, const_cast<T&>(value));  // only read
    return object;
  }
}

// `place` names the value in an error. Fields that we do not know are passed over.
template <class T>
void decode_json(const Json& json, T& value, const std::string& place) {
  using json_detail::is_a;
  if constexpr (is_a<T, std::optional>) {
    if (!json.is_null()) decode_json(json, value.emplace(), place);
  } else if constexpr (json_detail::SharedList<T>) {
    std::remove_cvref_t<decltype(value.frames())> items;
    decode_json(json, items, place);
    value = std::move(items);
  } else if (!json_detail::fits<T>(json)) {
    throw Error("{} has a value of the wrong type or range", place);
  } else if constexpr (json_detail::is_scalar<T>) {
    value = json.get<T>();
  } else if constexpr (json_detail::Textual<T>) {
    value = T::from_text(json.get<std::string>());
  } else if constexpr (is_a<T, std::vector>) {
    for (size_t index = 0; index < json.size(); ++index) {
      decode_json(json[index], value.emplace_back(), fmt::format("{}[{}]", place, index));
    }
  } else {
    const auto visit = [&](const char* name, auto& field, auto... omissible) {
      const auto found = json.find(name);
      if (found != json.end() && json_detail::is_group<decltype(omissible)...>)
        return decode_json(json, field, place);
      if (found != json.end()) return decode_json(*found, field, fmt::format("{}.{}", place, name));
      if (sizeof...(omissible) == 0) throw Error("{}.{} is missing", place, name);
    };
    fields(visit, value);
  }
}

// A whole file: its "schema", then the struct's fields.
template <class T>
Json encode_document(const T& value, std::string_view kind, int version) {
  Json json = {{"schema", fmt::format("{}{}", kind, version)}};
  json.update(encode_json(value));
  return json;
}

template <class T>
std::string document_text(const T& value, std::string_view kind, int version) {
  return json_text(encode_document(value, kind, version));
}

template <class T>
T decode_document(const Document& document, std::string_view kind, int newest) {
  document.require(kind, newest);
  T value;
  decode_json(document.json(), value, document.path().string() + ": $");
  return value;
}

template <class T>
T read_document(const Path& path, std::string_view kind, int newest) {
  return decode_document<T>(Document(path), kind, newest);
}

}  // namespace gpumem
