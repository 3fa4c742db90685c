#include "analyzer/advice/tensors.h"

#include "analyzer/report/frames.h"
#include "analyzer/report/layer_names.h"
#include "gpumem/format/data_types.h"

namespace gpumem::advice {
namespace {

constexpr size_t kMostTensors = 10;
constexpr uint64_t kLargeTensor = 1 << 20;

// The program's own variable before a library's, and one that held it then before any other.
std::optional<std::string> name_of(const Story& story, const Block& block, Time time) {
  const auto rank = [&](const Sighting& one) {
    const capture::VariableRecord& variable = story.variable(one);
    return std::tuple(story.is_programs(one), variable.is_in_model, one.until >= time,
                      -static_cast<int64_t>(variable.path.size()));
  };
  const auto best = std::ranges::max_element(block.sightings, {}, rank);
  if (best == block.sightings.end() || story.variable(*best).path.empty()) return std::nullopt;
  // A library's name for what only its graph still holds would say little, as would PyTorch's
  // `args`.
  const bool is_pytorchs = story.variable(*best).file.find("/torch/") != std::string::npos;
  const bool is_telling = story.is_programs(*best) || (best->until >= time && !is_pytorchs);
  return is_telling ? std::optional(story.variable(*best).path) : std::nullopt;
}

}  // namespace

std::vector<report::Tensor> tensors_at(const Story& story, Time time) {
  // Operators are not followed in every step, so a block may have only its forerunner's shape.
  std::map<std::pair<format::SiteId, uint64_t>, const capture::ShapeRecord*> shapes;
  decltype(shapes) before_excerpt;
  for (const format::BlockDigest::Shape& known : story.earlier_shapes) {
    if (known.shape - 1 < story.summary.shapes.size())
      before_excerpt[{known.site, known.size}] = &story.summary.shapes[known.shape - 1];
  }
  struct Alike {
    const Block* first = nullptr;
    format::Holding held;
    std::vector<std::string> names;
    std::vector<std::string> layers;
  };
  using Key =
      std::tuple<const capture::ShapeRecord*, MemoryType, std::string, std::string, report::Stack>;
  std::map<Key, Alike> groups;
  std::vector<const decltype(groups)::value_type*> order;
  for (const Block& block : story.blocks) {
    if (block.born > time) break;
    if (!block.in_pool || block.size < kLargeTensor) continue;
    const capture::ShapeRecord*& shape = shapes[{block.site, block.size}];
    // An old block from outside the steps, such as the first weight, may have had no forerunner.
    if (shape == nullptr && (block.born > story.start || block.pass != Pass::outside))
      shape = before_excerpt[{block.site, block.size}];
    if (story.shape(block) != nullptr) shape = story.shape(block);
    if (!block.is_alive_at(time)) continue;
    const std::optional<std::string> name = name_of(story, block, time);
    const std::string layer = block.layer != kNone ? story.layers[block.layer].name : "";
    std::string family = name.value_or("");
    family = report::layer_family(family.substr(0, family.find('[')));
    report::Stack line = report::telling_frames(story.stack(block));
    line.keep_innermost(1);
    const auto [entry, is_new] = groups.try_emplace(
        {shape, block.type, family,
         report::layer_family(layer) + (layer.empty() ? "" : story.layers[block.layer].type),
         line});
    Alike& alike = entry->second;
    if (is_new) order.push_back(&*entry);
    if (is_new) alike.first = &block;
    alike.held += {block.size, 1};
    if (name) alike.names.push_back(*name);
    if (!layer.empty()) alike.layers.push_back(layer);
  }
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto* one) { return one->second.held.bytes; });
  order.resize(std::min(order.size(), kMostTensors));
  std::vector<report::Tensor> tensors;
  for (const auto* entry : order) {
    const Alike& alike = entry->second;
    report::Tensor& tensor = tensors.emplace_back();
    if (!alike.names.empty()) {
      const std::string& first = alike.names[0];
      const bool is_row = first.find('[') != first.npos && first != alike.names.back();
      tensor.name =
          is_row ? first.substr(0, first.find('[')) + "[...]" : report::folded_name(alike.names);
    }
    if (const capture::ShapeRecord* shape = std::get<0>(entry->first)) {
      if (const char* type = format::data_type(shape->data_type).name) tensor.dtype = type;
      tensor.shape = shape->sizes;
    }
    tensor.type = report::kTypeNames[static_cast<size_t>(alike.first->type)];
    if (!alike.layers.empty()) tensor.layer = report::folded_name(alike.layers);
    tensor.site = story.run.sites.site(story.run.sites.group(story.part.process, alike.first->site),
                                       alike.held);
  }
  return tensors;
}

}  // namespace gpumem::advice
