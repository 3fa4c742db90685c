#include "analyzer/page/document.h"

#include "analyzer/base/strings.h"

extern "C" const char gpumem_page_start[];
extern "C" const char gpumem_page_end[];

namespace gpumem::page {
namespace {

void make_printable(Json& json) {
  if (json.is_string()) json = printable(json.get_ref<const std::string&>());
  if (!json.is_structured()) return;
  for (Json& item : json) make_printable(item);
}

}  // namespace

std::string page_with(Json data) {
  make_printable(data);
  // With no '<', nothing in it can end the script element or begin a comment.
  return gpumem_page_start +
         replaced(data.dump(-1, ' ', true, Json::error_handler_t::replace), "<", "\\u003c") +
         gpumem_page_end;
}

Json banner(const char* kind, const std::string& title, const std::vector<std::string>& lines) {
  return {{"kind", kind}, {"title", title}, {"lines", lines}};
}

Json track_json(const history::Track& track, bool holders) {
  std::vector<uint64_t> times;
  std::vector<uint64_t> values;
  uint64_t time = 0;
  size_t end = 0;
  for (const history::Track::Moment& moment : track.kept().moments) {
    times.push_back(moment.time - std::exchange(time, moment.time));
    values.push_back(holders ? moment.end - std::exchange(end, moment.end) : moment.level);
  }
  Json json = {{"times", times}, {holders ? "sizes" : "levels", values}, {"count", track.count()}};
  if (!holders) return json;
  std::vector<int64_t> changes;
  for (const auto& [slot, holding] : track.kept().changes) {
    changes.insert(changes.end(), {slot, static_cast<int64_t>(holding.bytes),
                                   static_cast<int64_t>(holding.count)});
  }
  json["changes"] = changes;
  return json;
}

}  // namespace gpumem::page
