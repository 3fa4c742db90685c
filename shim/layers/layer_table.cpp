#include "shim/layers/layer_table.h"

#include "shim/stacks/cpython.h"

namespace gpumem::shim {

using format::LayerId;

// Also whether it is new.
std::pair<LayerId, bool> LayerTable::enter(Module module) {
  const Entry* known = known_.find(key_of(module.object));
  if (known != nullptr && known->type == module.type) return {known->layer, false};
  if (count_ == kMostLayers || !recorder_.has_room_for_names()) {
    recorder_.finding(
        FindingKind::layers_incomplete,
        "it has called more modules than can be recorded; the rest count as no layer");
    return {LayerId::none, false};
  }
  const LayerId layer{++count_};
  recorder_.append(format::record::Layer{CPython::name_of_type(module.type)});
  known_.set(key_of(module.object), {module.type, layer});
  return {layer, true};
}

LayerId LayerTable::find(Module module) {
  // Nobody takes them while the main thread runs no Python.
  constexpr size_t kMostWaiting = 4096;
  const auto [layer, is_new] = enter(module);
  if (is_new && unnamed.size() < kMostWaiting) (void)unnamed.push(module);
  return layer;
}

LayerId LayerTable::give_name(Module module, std::string_view name) {
  const LayerId layer = enter(module).first;
  if (layer != LayerId::none)
    recorder_.append(format::record::LayerName{static_cast<uint32_t>(layer) - 1, name});
  return layer;
}

bool LayerTable::make_room_for_nodes() {
  makers_ = static_cast<Slot*>(std::calloc(kNodes, sizeof *makers_));
  return makers_ != nullptr;
}

}  // namespace gpumem::shim
