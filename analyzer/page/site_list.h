// A page's sites. Their stacks share their frames and their outer ends.
#pragma once

#include <map>

#include "analyzer/document/json.h"
#include "analyzer/replay/site_table.h"

namespace gpumem::page {

class SiteList {
 public:
  // The first to be added are the last to lose their callers, when room runs out.
  // A `layer` goes below the program's frames, with the phase, where a framework did the work.
  size_t add(const report::Site& site, const std::string& layer = "");
  // It may be history::kSmallerSites.
  size_t add(const replay::SiteTable& sites, replay::Group group, const std::string& layer = "");
  size_t add_smaller_sites() { return add_nameless("(smaller sites)"); }

  // [site, bytes, count] for each, with the smallest of a long list as one.
  Json holders(const report::Sites& sites);

  void write(Json& data) const;

 private:
  size_t add_nameless(const char* label);
  size_t add_row(const Json& row);
  size_t text(const std::string& value);
  size_t frame(const report::Frame& frame, bool is_own);
  size_t node(size_t parent, size_t frame);

  std::map<std::string, size_t> text_numbers_;
  std::map<std::pair<report::Frame, bool>, size_t> frame_numbers_;
  std::map<std::pair<size_t, size_t>, size_t> node_numbers_;
  std::map<std::string, size_t> row_numbers_;
  std::map<std::pair<replay::Group, std::string>, size_t> group_numbers_;
  Json texts_ = Json::array();
  Json frames_ = Json::array();
  std::vector<size_t> nodes_{0, 0};  // parent and frame; the first is the root
  Json rows_ = Json::array();
  size_t bytes_ = 0;  // about what they come to as text
};

}  // namespace gpumem::page
