#include "analyzer/launch/profile_file.h"

#include "analyzer/base/strings.h"
#include "analyzer/document/typed_value.h"

namespace gpumem::launch {
namespace {

constexpr uint64_t kKiB = 1 << 10;
constexpr uint64_t kMiB = 1 << 20;
constexpr uint64_t kGiB = 1 << 30;
constexpr size_t kLongestCardName = 95;  // NVML's limit

// A size below `least` has most likely lost its unit.
struct SizeKey {
  const char* key;
  uint64_t least;
  uint64_t most;
  bool may_be_zero = true;
};

constexpr SizeKey kSizeKeys[] = {
    {"capacity", 64 * kMiB, 16384 * kGiB, false}, {"context", kMiB, 64 * kGiB},
    {"loaded_code", 4 * kKiB, 64 * kGiB},         {"cublas_handle", 4 * kKiB, 64 * kGiB},
    {"cudnn_handle", 4 * kKiB, 64 * kGiB},        {"cusolver_handle", 4 * kKiB, 64 * kGiB},
    {"cusparse_handle", 4 * kKiB, 64 * kGiB}};

constexpr const char* kShareKeys[] = {
    "cudnn_workspace",     "cufft_workspace", "cusolver_workspace", "cusparse_workspace",
    "attention_workspace", "rnn_workspace",   "curand_state"};

uint64_t read_size(const TypedValue& value, const SizeKey& key) {
  const uint64_t size = value.size();
  if (size > key.most)
    throw value.error(fmt::format("{} is more than any card has", human_size(size)));
  if (size >= key.least || (size == 0 && key.may_be_zero)) return size;
  throw value.error(
      fmt::format("{} is too small; a number without a unit is in bytes, so write it "
                  "like 527MiB or 80GiB",
                  human_size(size)));
}

uint64_t read_share(const TypedValue& value) {
  std::string text = value.text();
  for (const char* space : {" ", "\t", "\u00a0", "\u202f"}) text = replaced(text, space, "");
  const auto share =
      text.ends_with('%') ? whole_number(text.substr(0, text.size() - 1)) : std::nullopt;
  if (share && *share <= 1'000'000) return *share;
  throw value.error(fmt::format(
      "'{}' is not a share of the simulator's own guess; write a whole percentage, like 150%",
      text));
}

uint64_t read_count(const TypedValue& value, uint64_t least, uint64_t most) {
  const uint64_t count = value.number();
  if (count >= least && count <= most) return count;
  throw value.error(fmt::format("{} is not from {} to {}", count, least, most));
}

// A lone value is exact.
std::string read_range(const TypedValue& value, const auto& read) {
  if (!value.is_mapping()) return fmt::format("{0} {0} {0}", read(value));
  const TypedValue::Fields fields = value.fields({"size", "least", "most"});
  const uint64_t size = read(fields.required("size"));
  const TypedValue* least = fields.find("least");
  const TypedValue* most = fields.find("most");
  if (least != nullptr && read(*least) > size) throw least->error("it is more than the size");
  if (most != nullptr && read(*most) < size) throw most->error("it is less than the size");
  return fmt::format("{} {} {}", size, least != nullptr ? read(*least) : size,
                     most != nullptr ? read(*most) : size);
}

std::string read_capability(const TypedValue& value) {
  std::string text = replaced(lower_case(trimmed(value.text())), ",", ".");
  if (text.starts_with("sm_") && text.size() > 4) {
    if (text.ends_with('a') || text.ends_with('f')) text.pop_back();
    text = text.substr(3, text.size() - 4) + "." + text.back();
  }
  const std::vector<std::string> parts = split(text + ".0", '.');
  const uint64_t major = whole_number(parts[0]).value_or(0);
  const uint64_t minor = whole_number(parts[1]).value_or(10);
  if (parts.size() > 3 || major < 3 || major > 19 || minor > 9) {
    throw value.error(
        fmt::format("'{}' is not a compute capability, like 8.6 or sm_90", value.text()));
  }
  return fmt::format("major={}\nminor={}\n", major, minor);
}

std::string read_line(const TypedValue& value) {
  std::string text(trimmed(value.text()));
  if (text.empty()) throw value.error("it has no value");
  if (text.size() > kLongestCardName || printable(text) != text) {
    throw value.error(
        fmt::format("it should be one line of plain text, of at most {} bytes", kLongestCardName));
  }
  return text;
}

std::string read_attributes(const TypedValue::Fields& fields) {
  std::string lines;
  if (const TypedValue* like = fields.find("like"))
    lines += fmt::format("like={}\n", lower_case(read_line(*like)));
  if (const TypedValue* name = fields.find("name"))
    lines += fmt::format("name={}\n", read_line(*name));
  if (const TypedValue* capability = fields.find("compute_capability"))
    lines += read_capability(*capability);
  if (const TypedValue* count = fields.find("multiprocessors"))
    lines += fmt::format("multiprocessors={}\n", read_count(*count, 1, 1000));
  if (const TypedValue* count = fields.find("threads_per_multiprocessor"))
    lines += fmt::format("threads_per_multiprocessor={}\n", read_count(*count, 1024, 8192));
  if (const TypedValue* size = fields.find("shared_memory"))
    lines += fmt::format("shared_memory={}\n", read_size(*size, {"", 48 * kKiB, kGiB, false}));
  if (const TypedValue* size = fields.find("l2_cache"))
    lines += fmt::format("l2_kib={}\n", read_size(*size, {"", 64 * kKiB, kGiB, false}) / kKiB);
  if (const TypedValue* flag = fields.find("peer_access"))
    lines += fmt::format("peer_access={:d}\n", flag->flag());
  return lines;
}

}  // namespace

std::string read_profile(const Path& path) {
  if (path.string().find('\n') != std::string::npos)
    throw Error("{} has a line break in its name; rename it", path.string());
  const Document document(path);
  if (!document.schema().empty()) document.require(kProfileSchema, 1);
  std::vector<std::string> keys{"like",
                                "name",
                                "compute_capability",
                                "multiprocessors",
                                "threads_per_multiprocessor",
                                "shared_memory",
                                "l2_cache",
                                "peer_access"};
  for (const SizeKey& key : kSizeKeys) keys.emplace_back(key.key);
  keys.insert(keys.end(), std::begin(kShareKeys), std::end(kShareKeys));
  keys.insert(keys.end(), {"note", "schema"});
  const TypedValue::Fields fields = TypedValue(document).fields(keys);

  std::string lines = fmt::format("file={}\n", path.string()) + read_attributes(fields);
  for (const SizeKey& key : kSizeKeys) {
    const auto read = [&](const TypedValue& value) { return read_size(value, key); };
    if (const TypedValue* value = fields.find(key.key))
      lines += fmt::format("{}={}\n", key.key, read_range(*value, read));
  }
  for (const char* key : kShareKeys) {
    if (const TypedValue* value = fields.find(key))
      lines += fmt::format("{}={}\n", key, read_range(*value, read_share));
  }
  for (const char* key : {"capacity", "compute_capability", "multiprocessors"}) {
    if (fields.find(key) == nullptr && fields.find("like") == nullptr) {
      throw Error("{}: '{}' is missing; give it, or take it from a known card with `like: h100`",
                  path.string(), key);
    }
  }
  return lines;
}

}  // namespace gpumem::launch
