#include "analyzer/compare/holder.h"

#include <algorithm>

#include "analyzer/base/io.h"
#include "analyzer/base/strings.h"
#include "analyzer/render/site_text.h"

namespace gpumem::compare {
namespace {

constexpr size_t kFramesInPlace = 4;
constexpr std::string_view kCalledBy = " < ";
constexpr std::string_view kVia = ", via ";

std::string frame_name(const report::Frame& frame) {
  std::string name = frame.is_nameless() ? "(unnamed)" : function_name(frame);
  if (frame.file) return name + " at " + Path(*frame.file).filename().string();
  // The program's own file may have any name.
  const bool shared = frame.library && frame.library->find(".so") != std::string::npos;
  return shared ? name + " in " + unversioned(*frame.library) : name;
}

std::string place_of(const report::Stack& frames) {
  std::string place;
  for (size_t index = 0; index < std::min(frames.size(), kFramesInPlace); ++index)
    place.append(index > 0 ? kCalledBy : "").append(remembered<frame_name>(frames[index]));
  return place.empty() ? kUnknownPlace : valid_utf8(place);
}

// Lines move, but seldom past one another. Nor do offsets.
auto position_of(const report::Frame& frame) {
  const std::string offset =
      frame.is_nameless() ? frame.function.substr(frame.function.rfind('+')) : "";
  return std::tuple(frame_name(frame), frame.line.value_or(0), offset.size(), offset);
}

bool lies_before(const report::Stack& one, const report::Stack& other) {
  return std::ranges::lexicographical_compare(
      one, other, [](const report::KeptFrame& first, const report::KeptFrame& second) {
        return &first != &second &&
               remembered<position_of>(first) < remembered<position_of>(second);
      });
}

}  // namespace

Holders holders_of(const report::Sites& sites) {
  std::vector<std::pair<Holder, report::Stack>> all;
  for (const report::Site& site : report::folded(sites)) {
    report::Stack frames = report::telling_frames(site.stack);
    std::string place = place_of(frames);
    if (const auto via = report::framework_function(site.stack))
      place.append(kVia).append(valid_utf8(*via));
    const auto scope = site.scope ? std::optional(valid_utf8(*site.scope)) : std::nullopt;
    all.emplace_back(Holder{place, scope, site.bytes, site.stack}, std::move(frames));
  }
  std::ranges::stable_sort(all, [](const auto& one, const auto& other) {
    const auto order = std::tie(one.first.place, one.first.scope) <=>
                       std::tie(other.first.place, other.first.scope);
    return order != 0 ? order < 0 : lies_before(one.second, other.second);
  });
  Holders holders;
  holders.reserve(all.size());
  for (auto& [holder, position] : all) holders.push_back(std::move(holder));
  return holders;
}

report::Stack frames_of(const std::string& place) {
  report::Stack frames;
  if (place == kUnknownPlace) return frames;
  for (const std::string& name :
       split(replaced(place.substr(0, place.find(kVia)), kCalledBy, "\n"), '\n')) {
    const size_t at = name.find(" at ");
    const size_t end = std::min(at, name.find(" in "));
    report::Frame frame;
    frame.function = name.substr(0, end);
    if (end != std::string::npos) (end == at ? frame.file : frame.library) = name.substr(end + 4);
    frames.push_back(frame);
  }
  return frames;
}

std::string unversioned(const std::string& library) {
  const size_t version = library.find(".so.");
  return version == std::string::npos ? library : library.substr(0, version + 3);
}

}  // namespace gpumem::compare
