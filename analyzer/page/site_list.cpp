#include "analyzer/page/site_list.h"

#include "analyzer/history/slots.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/table.h"

namespace gpumem::page {
namespace {

constexpr size_t kRoomForStacks = size_t{1536} << 10;
constexpr size_t kRoomForSites = size_t{2048} << 10;
constexpr size_t kMostHolders = 2000;
constexpr size_t kLongestText = 400;

}  // namespace

size_t SiteList::text(const std::string& value) {
  const auto [entry, is_new] = text_numbers_.try_emplace(value, texts_.size());
  if (is_new) {
    texts_.push_back(render::shortened(value, kLongestText));
    bytes_ += std::min(value.size(), kLongestText) + 3;
  }
  return entry->second;
}

// Its text, its whole place, and whether it is Python's and the program's own.
size_t SiteList::frame(const report::Frame& frame, bool is_own) {
  const auto [entry, is_new] = frame_numbers_.try_emplace({frame, is_own}, frames_.size());
  if (is_new) {
    frames_.push_back({text(render::frame_text(frame)),
                       text(frame.file.value_or(frame.library.value_or(""))),
                       frame.language ? 1 : 0, is_own ? 1 : 0});
    bytes_ += 18;
  }
  return entry->second;
}

size_t SiteList::node(size_t parent, size_t frame) {
  const auto [entry, is_new] = node_numbers_.try_emplace({parent, frame}, nodes_.size() / 2);
  if (is_new) {
    nodes_.insert(nodes_.end(), {parent, frame});
    bytes_ += 12;
  }
  return entry->second;
}

// Its label, scope, library, the nodes of its whole stack and of its telling frames, whether
// its blocks are counted, and its layer.
size_t SiteList::add_row(const Json& row) {
  const auto [entry, is_new] = row_numbers_.try_emplace(row.dump(), rows_.size());
  if (is_new) {
    rows_.push_back(row);
    bytes_ += entry->first.size() + 1;
  }
  return entry->second;
}

size_t SiteList::add_nameless(const char* label) {
  const size_t only = node(0, frame({label, {}, {}, {}}, false));
  return add_row({text(label), text(""), text("(unknown)"), only, only, 0, text("")});
}

size_t SiteList::add(const report::Site& site, const std::string& layer) {
  if (!site.count) return add_nameless("(holder not known)");
  if (bytes_ > kRoomForSites) return add_smaller_sites();
  report::Stack telling = telling_frames(site.stack);
  report::Stack whole = site.stack;
  if (whole.empty()) whole = telling = {{"(no stack)", {}, {}, {}}};
  if (bytes_ > kRoomForStacks) whole = telling = {telling[0], {"(callers left out)", {}, {}, {}}};
  const bool has_own = has_own_frames(site.stack);
  const auto path = [&](const report::Stack& frames) {
    size_t last = 0;
    for (auto next = frames.rbegin(); next != frames.rend(); ++next)
      last = node(last, frame(*next, has_own && std::ranges::count(telling, *next) > 0));
    return last;
  };
  std::string label = render::frame_text(telling[0]);
  size_t own = path(telling);
  if (const std::optional<std::string> via = framework_function(site.stack)) {
    label += ", via " + *via;
    for (const std::string& part : {site.scope.value_or(""), layer}) {
      if (!part.empty()) own = node(own, frame({part, {}, {}, {}, "python"}, false));
    }
    own = node(own, frame({*via, {}, {}, {}, "python"}, false));
  }
  return add_row({text(label), text(site.scope.value_or("")),
                  text(site.library.value_or("(unknown)")), path(whole), own, 1, text(layer)});
}

size_t SiteList::add(const replay::SiteTable& sites, replay::Group group,
                     const std::string& layer) {
  const auto [entry, is_new] = group_numbers_.try_emplace({group, layer});
  if (is_new)
    entry->second =
        group == history::kSmallerSites ? add_smaller_sites() : add(sites.site(group, {}), layer);
  return entry->second;
}

Json SiteList::holders(const report::Sites& sites) {
  std::map<size_t, format::Holding> held;
  for (size_t index = 0; index < sites.size(); ++index) {
    const report::Site& site = sites[index];
    held[index < kMostHolders ? add(site) : add_smaller_sites()] +=
        {site.bytes, site.count.value_or(0)};
  }
  Json list = Json::array();
  for (const auto& [site, holding] : held) list.push_back({site, holding.bytes, holding.count});
  bytes_ += 20 * held.size();
  return list;
}

void SiteList::write(Json& data) const {
  data["texts"] = texts_;
  data["frames"] = frames_;
  data["nodes"] = nodes_;
  data["sites"] = rows_;
}

}  // namespace gpumem::page
