// Reads a DEVICE as users type it: GPU:0, /GPU:0, /device:GPU:0, TensorFlow's full name, cuda:0,
// 0 or a UUID, in any letter case.
#pragma once

#include <strings.h>

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

namespace gpumem {

// GPU-xxxxxxxx-xxxx-…, as nvidia-smi prints it, and a NUL.
inline std::array<char, 41> uuid_chars(std::span<const uint8_t, 16> uuid) {
  std::array<char, 41> text{'G', 'P', 'U'};
  char* next = text.data() + 3;
  for (size_t index = 0; index < uuid.size(); ++index) {
    if (index == 0 || (index >= 4 && index <= 10 && index % 2 == 0)) *next++ = '-';
    for (const int shift : {4, 0}) *next++ = "0123456789abcdef"[uuid[index] >> shift & 15];
  }
  return text;
}

struct DeviceName {
  std::optional<uint32_t> ordinal;
  bool is_cpu = false;
  std::string_view rest;  // what is neither of those, and so may be a UUID's digits

  // `uuid` begins with "GPU-".
  bool is_uuid(std::string_view uuid) const {
    return rest.size() + 4 == uuid.size() &&
           strncasecmp(rest.data(), uuid.data() + 4, rest.size()) == 0;
  }
};

inline DeviceName parse_device_name(std::string_view text) {
  const auto take = [&](std::string_view prefix) {
    while (text.starts_with(' ')) text.remove_prefix(1);
    const bool found =
        text.size() >= prefix.size() && strncasecmp(text.data(), prefix.data(), prefix.size()) == 0;
    if (found) text.remove_prefix(prefix.size());
    return found;
  };
  while (text.ends_with(' ')) text.remove_suffix(1);
  take("/");
  for (const std::string_view part : {"job:", "replica:", "task:"}) {
    if (take(part)) text.remove_prefix(text.find('/') + 1);
  }
  take("device:");

  DeviceName name;
  name.is_cpu = take("cpu");
  const bool is_uuid = take("gpu-") || take("mig-");
  if (!is_uuid && (take("gpu") || take("cuda"))) {
    const bool spaced = text.starts_with(' ');
    if (!take(":") && !spaced) return name;
  }
  take("");
  name.rest = text;
  if (name.is_cpu || is_uuid || text.empty() || text.size() > 9) return name;
  uint32_t ordinal = 0;
  for (const char digit : text) {
    if (digit < '0' || digit > '9') return name;
    ordinal = ordinal * 10 + (digit - '0');
  }
  name.ordinal = ordinal;
  return name;
}

}  // namespace gpumem
