// Writes a struct from its list of fields (json.h), without making a tree of it first.
#pragma once

#include "analyzer/document/json.h"
#include "analyzer/document/value_writer.h"

namespace gpumem {

// A type for which there is an `own(out, value)` is written by that.
template <class T>
void write_value(ValueWriter& out, const T& value, const auto& own);

template <class T>
void write_fields(ValueWriter& out, const T& value, const auto& own) {
  const auto visit = [&]<class Field>(const char* name, const Field& field, auto... omissible) {
    if constexpr (json_detail::is_a<Field, std::optional>) {
      if (sizeof...(omissible) > 0 && !field) return;
    }
    if constexpr (json_detail::is_group<decltype(omissible)...>) {
      write_fields(out, *field, own);
    } else {
      out.key(name);
      write_value(out, field, own);
    }
  };
  fields(visit, const_cast<T&>(value));  // only read
}

template <class T>
void write_value(ValueWriter& out, const T& value, const auto& own) {
  if constexpr (requires { own(out, value); }) {
    own(out, value);
  } else if constexpr (json_detail::is_scalar<T> || json_detail::Textual<T>) {
    out.add(encode_json(value));
  } else if constexpr (json_detail::is_a<T, std::optional>) {
    value ? write_value(out, *value, own) : out.add(nullptr);
  } else if constexpr (json_detail::List<T>) {
    out.open_array();
    for (const typename T::value_type& item : value) write_value(out, item, own);
    out.close();
  } else {
    out.open_object();
    write_fields(out, value, own);
    out.close();
  }
}

// A file's "schema" and the struct's fields. The object is left open.
template <class T>
void begin_document(ValueWriter& out, const T& value, std::string_view kind, int version,
                    const auto& own) {
  out.open_object();
  out.key("schema");
  out.add(fmt::format("{}{}", kind, version));
  write_fields(out, value, own);
}

}  // namespace gpumem
