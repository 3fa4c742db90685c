#include "analyzer/advice/variables.h"

#include "analyzer/base/strings.h"
#include "analyzer/report/layer_names.h"

namespace gpumem::advice {
namespace {

// What has to be deleted, and its function and file.
using Holder = std::tuple<std::string, std::string, std::string>;

// A list's first few items have their numbers, but they are all one to the program.
std::string without_numbers(std::string path) {
  for (size_t open = 0; (open = path.find('[', open)) != path.npos; ++open) {
    const size_t length = path.find(']', open) - open - 1;
    if (whole_number(path.substr(open + 1, length))) path.replace(open + 1, length, "...");
  }
  return path;
}

std::string name_of(const Holds& holds, const std::vector<uint32_t>& blocks) {
  const Story& story = holds.story;
  std::set<std::string> names;
  for (const uint32_t block : blocks) {
    if (const Sighting* holder = main_holder(holds, block))
      names.insert(without_numbers(story.variable(*holder).whole));
  }
  return report::folded_name({names.begin(), names.end()});
}

// Deep looks are rare, so they miss some of the blocks that an attribute holds in turn.
void adopt_unseen_blocks(const Holds& holds, std::map<Holder, std::vector<uint32_t>>& held) {
  const Story& story = holds.story;
  std::map<format::SiteId, std::vector<uint32_t>*> homes;
  for (auto& [holder, blocks] : held) {
    for (const uint32_t block : blocks) {
      const Sighting* sighting = main_holder(holds, block);
      if (sighting->reach == format::Reach::deep && !story.variable(*sighting).is_in_model)
        homes[story.blocks[block].site] = &blocks;
    }
  }
  for (uint32_t index = 0; index < story.blocks.size() && !homes.empty(); ++index) {
    const auto home = homes.find(story.blocks[index].site);
    if (home != homes.end() && holds.last_holders(index).empty()) home->second->push_back(index);
  }
}

}  // namespace

const Sighting* main_holder(const Holds& holds, uint32_t block) {
  const Story& story = holds.story;
  const Sighting* best = nullptr;
  const auto rank = [&](const Sighting* one) {
    const std::string& whole = story.variable(*one).whole;
    return std::tuple(one->reach == format::Reach::inner, !whole.ends_with(']'), whole.size());
  };
  for (const Sighting* one : holds.last_holders(block)) {
    if (story.variable(*one).is_in_exception) return nullptr;
    if (story.is_programs(*one) && (best == nullptr || rank(one) < rank(best))) best = one;
  }
  return best;
}

std::vector<Variable> find_variables(const Holds& holds) {
  std::map<Holder, std::vector<uint32_t>> held;
  for (uint32_t index = 0; index < holds.story.blocks.size(); ++index) {
    const Sighting* holder = main_holder(holds, index);
    if (holder == nullptr) continue;
    const capture::VariableRecord& record = holds.story.variable(*holder);
    held[{report::layer_family(without_numbers(record.whole)), record.function, record.file}]
        .push_back(index);
  }
  adopt_unseen_blocks(holds, held);
  std::vector<Variable> variables;
  variables.reserve(held.size());
  for (const auto& [holder, blocks] : held) variables.push_back({name_of(holds, blocks), blocks});
  return variables;
}

}  // namespace gpumem::advice
