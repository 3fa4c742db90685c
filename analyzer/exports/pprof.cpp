#define ZLIB_CONST
#include <zlib.h>

#include <map>

#include "analyzer/base/strings.h"
#include "analyzer/exports/protobuf.h"
#include "analyzer/exports/stacks.h"
#include "analyzer/report/frames.h"

namespace gpumem::exports {
namespace {

// The field numbers are those of pprof's profile.proto.
class Profile {
 public:
  Profile() {
    string("");
    message_.message(kSampleType, Message().number(1, string("blocks")).number(2, string("count")));
    message_.message(kSampleType, Message().number(1, string("space")).number(2, string("bytes")));
  }

  void comment(const std::string& text) { message_.number(kComment, string(text)); }

  void add(const report::Site& site, const std::string& device) {
    Message sample;
    const report::Stack frames = frames_to_export(site);
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame)
      sample.number(1, location(*frame));
    sample.number(2, site.count.value_or(0)).number(2, site.bytes);
    const auto label = [&](const char* key, const std::optional<std::string>& value) {
      if (value) sample.message(3, Message().number(1, string(key)).number(2, string(*value)));
    };
    label("device", device);
    label("library", site.library);
    label("scope", site.scope);
    message_.message(kSample, sample);
  }

  const std::string& bytes() const { return message_.bytes(); }

 private:
  enum Field : uint8_t {
    kSampleType = 1,
    kSample = 2,
    kMapping = 3,
    kLocation = 4,
    kFunction = 5,
    kString = 6,
    kComment = 13
  };

  uint64_t string(const std::string& text) {
    const auto [entry, is_new] = strings_.try_emplace(text, strings_.size());
    if (is_new) message_.text(kString, printable(text));
    return entry->second;
  }

  // It says that it has its names and lines, so that pprof looks for no binary.
  uint64_t mapping(const std::string& library) {
    const auto [entry, is_new] = mappings_.try_emplace(library, mappings_.size() + 1);
    if (!is_new) return entry->second;
    Message record;
    record.number(1, entry->second).number(5, string(library));
    for (const uint32_t has : {7, 8, 9, 10}) record.number(has, 1);
    message_.message(kMapping, record);
    return entry->second;
  }

  uint64_t function(const report::Frame& frame) {
    const auto [entry, is_new] =
        functions_.try_emplace({frame.function, frame.file.value_or("")}, functions_.size() + 1);
    if (!is_new) return entry->second;
    // With no system name, pprof leaves the name as it is.
    message_.message(kFunction, Message()
                                    .number(1, entry->second)
                                    .number(2, string(function_name(frame)))
                                    .number(4, string(entry->first.second)));
    return entry->second;
  }

  uint64_t location(const report::Frame& frame) {
    const auto [entry, is_new] = locations_.try_emplace(frame, locations_.size() + 1);
    if (!is_new) return entry->second;
    Message record;
    record.number(1, entry->second)
        .number(2, mapping(frame.library.value_or(frame.language.value_or("(unknown)"))))
        .message(4, Message().number(1, function(frame)).number(2, frame.line.value_or(0)));
    message_.message(kLocation, record);
    return entry->second;
  }

  Message message_;
  std::map<std::string, uint64_t> strings_;
  std::map<std::string, uint64_t> mappings_;
  std::map<std::pair<std::string, std::string>, uint64_t> functions_;
  std::map<report::Frame, uint64_t> locations_;
};

std::string gzipped(const std::string& bytes) {
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindow, 8,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  std::string out(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  deflate(&stream, Z_FINISH);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

}  // namespace

std::string to_pprof(const Selection& selection) {
  Profile profile;
  profile.comment("GPU memory " + selection.title + ", from gpumem");
  for (const std::string& note : selection.notes) profile.comment(note);
  for (const Selection::Card& card : selection.cards) {
    for (const report::Site& site : card.sites) profile.add(site, card.label);
  }
  return gzipped(profile.bytes());
}

}  // namespace gpumem::exports
