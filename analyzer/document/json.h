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

template <class T>
concept List =
    !is_scalar<T> && requires(T list, typename T::value_type item) { list.push_back(item); };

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
    return List<T> ? json.is_array() : json.is_object();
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
  } else if constexpr (json_detail::List<T>) {
    Json array = Json::array();
    for (const typename T::value_type& item : value) array.push_back(encode_json(item));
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

// Where a value lies, for an error: the field `name` of `outer`, or else its item `index`.
struct JsonPlace {
  std::string_view name;
  const JsonPlace* outer = nullptr;
  size_t index = 0;

  std::string text() const;
};

// Fields that we do not know are passed over. Where there is an `own(json, value, place)` for a
// type, it has the first turn, and says whether it has read the value.
template <class T>
void decode_json(const Json& json, T& value, const JsonPlace& place, const auto& own) {
  if constexpr (requires { own(json, value, place); }) {
    if (own(json, value, place)) return;
  }
  if constexpr (json_detail::is_a<T, std::optional>) {
    if (!json.is_null()) decode_json(json, value.emplace(), place, own);
  } else if constexpr (json_detail::SharedList<T>) {
    std::remove_cvref_t<decltype(value.frames())> items;
    decode_json(json, items, place, own);
    value = std::move(items);
  } else if (!json_detail::fits<T>(json)) {
    throw Error("{} has a value of the wrong type or range", place.text());
  } else if constexpr (json_detail::is_scalar<T>) {
    value = json.get<T>();
  } else if constexpr (json_detail::Textual<T>) {
    value = T::from_text(json.get<std::string>());
  } else if constexpr (json_detail::List<T>) {
    for (size_t index = 0; index < json.size(); ++index) {
      typename T::value_type item{};
      decode_json(json[index], item, {"", &place, index}, own);
      value.push_back(std::move(item));
    }
  } else {
    const auto visit = [&](const char* name, auto& field, auto... omissible) {
      const auto found = json.find(name);
      const JsonPlace inner{name, &place};
      if (found != json.end() && json_detail::is_group<decltype(omissible)...>)
        return decode_json(json, field, place, own);
      if (found != json.end()) return decode_json(*found, field, inner, own);
      if (sizeof...(omissible) == 0) throw Error("{} is missing", inner.text());
    };
    fields(visit, value);
  }
}

template <class T>
void decode_json(const Json& json, T& value, const std::string& place) {
  decode_json(json, value, JsonPlace{place}, nullptr);
}

// A whole file: its "schema", then the struct's fields.
template <class T>
Json encode_document(const T& value, std::string_view kind, int version) {
  Json json = {{"schema", fmt::format("{}{}", kind, version)}};
  json.update(encode_json(value));
  return json;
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
