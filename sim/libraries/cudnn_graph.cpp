// cuDNN's graph API. A descriptor keeps the attributes that it is given. Every graph has one
// engine, with no knobs and no notes, whose workspace is a guess.
#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <string>

#include "sim/libraries/cudnn.h"
#include "sim/libraries/cudnn_convolution.h"
#include "sim/libraries/guesses.h"

namespace sim::libraries {
namespace {

enum Attribute : int {
  heuristics_graph = 201,
  heuristics_results = 202,
  config_engine = 300,
  config_workspace = 303,
  config_shared_memory = 304,
  plan_config = 401,
  plan_workspace = 402,
  forward_w = 703,
  forward_x = 704,
  forward_y = 705,
  backward_data_w = 709,
  backward_data_x = 710,
  backward_data_y = 711,
  backward_filter_w = 715,
  backward_filter_x = 716,
  backward_filter_y = 717,
  graph_operations = 801,
  graph_engine_count = 802,
  tensor_type = 901,
  tensor_sizes = 902,
  tensor_strides = 903,
  engine_graph = 1300,
  engine_index = 1301,
  attention_backward_queries = 2851,
};

enum ValueType : int {
  handle_value = 0,
  boolean_value = 2,
  int64_value = 3,
  double_value = 5,
  pointer_value = 6,
  descriptor_value = 15,
  char_value = 24,
  fraction_value = 26,
};

size_t bytes_of(ValueType type) {
  switch (type) {
    case boolean_value:
    case char_value: return 1;
    case handle_value:
    case int64_value:
    case double_value:
    case pointer_value: return 8;
    case fraction_value: return 16;
    default: return 4;
  }
}

// A descriptor that is given to another is shared, since the program may then destroy it.
struct Node;
using Descriptor = std::shared_ptr<Node>;

struct Node {
  template <class T>
  std::vector<T> list(Attribute name) const {
    const auto found = values.find(name);
    if (found == values.end()) return {};
    std::vector<T> items(found->second.size() / sizeof(T));
    std::copy_n(found->second.data(), items.size() * sizeof(T),
                reinterpret_cast<char*>(items.data()));
    return items;
  }

  template <class T>
  void set(Attribute name, T value) {
    values[name].assign(reinterpret_cast<const char*>(&value), sizeof value);
  }

  const Descriptor& child(Attribute name) const {
    const auto found = children.find(name);
    if (found == children.end() || found->second.empty()) fail();
    return found->second[0];
  }

  std::map<int, std::string> values;
  std::map<int, std::vector<Descriptor>> children;
};

Operand operand_of(const Node& operation, Attribute name) {
  const Node& tensor = *operation.child(name);
  const std::vector<int> type = tensor.list<int>(tensor_type);
  const std::vector<int64_t> strides = tensor.list<int64_t>(tensor_strides);
  return {tensor.list<int64_t>(tensor_sizes), element_bytes(type.empty() ? 0 : type[0]),
          strides.size() > 1 && strides[1] == 1};
}

size_t workspace_of(const Node& operation) {
  constexpr Attribute convolutions[][3] = {
      {forward_x, forward_w, forward_y},
      {backward_data_x, backward_data_w, backward_data_y},
      {backward_filter_x, backward_filter_w, backward_filter_y}};
  for (const auto& [x, w, y] : convolutions) {
    if (!operation.children.contains(x)) continue;
    return guessed_bytes(Assumed::cudnn_workspace,
                         convolution_workspace(operand_of(operation, x), operand_of(operation, w),
                                               operand_of(operation, y)));
  }
  if (!operation.children.contains(attention_backward_queries)) return 0;
  // Attention sums the gradient of its queries in the workspace, in 32 bits.
  size_t bytes = sizeof(float);
  const Operand queries = operand_of(operation, attention_backward_queries);
  for (const int64_t size : queries.sizes) bytes *= size;
  return guessed_bytes(Assumed::attention_workspace, bytes);
}

int64_t workspace_of_config(const Node& config) {
  add_caveat("cuDNN's workspaces for convolutions and attention were guessed.");
  Node& graph = *config.child(config_engine)->child(engine_graph);
  size_t bytes = 0;
  for (const Descriptor& operation : graph.children[graph_operations]) {
    bytes = std::max(bytes, workspace_of(*operation));
  }
  return static_cast<int64_t>(bytes);
}

// Works out what the program may ask of a finished descriptor.
void finalize(Node& node) {
  if (node.children.contains(graph_operations)) node.set<int64_t>(graph_engine_count, 1);
  if (node.children.contains(config_engine)) {
    node.set(config_workspace, workspace_of_config(node));
    node.set<int32_t>(config_shared_memory, 0);
  }
  if (node.children.contains(plan_config)) {
    node.set(plan_workspace, workspace_of_config(*node.child(plan_config)));
  }
  if (node.children.contains(heuristics_graph)) {
    const auto engine = std::make_shared<Node>();
    engine->children[engine_graph] = {node.child(heuristics_graph)};
    engine->set<int64_t>(engine_index, 0);
    const auto config = std::make_shared<Node>();
    config->children[config_engine] = {engine};
    finalize(*config);
    node.children[heuristics_results] = {config};
  }
}

}  // namespace

extern "C" {

int cudnnBackendCreateDescriptor(int, Descriptor** descriptor) {
  return cudnn([&] {
    Descriptor*& result = deref(descriptor);
    result = new Descriptor(std::make_shared<Node>());
  });
}

int cudnnBackendDestroyDescriptor(Descriptor* descriptor) {
  return cudnn([&] { delete descriptor; });
}

int cudnnBackendFinalize(Descriptor* descriptor) {
  return cudnn([&] { finalize(*deref(descriptor)); });
}

int cudnnBackendSetAttribute(Descriptor* descriptor, int name, ValueType type, int64_t count,
                             const void* items) {
  return cudnn([&] {
    Node& node = *deref(descriptor);
    require(count == 0 || (count > 0 && items));
    if (type != descriptor_value) {
      node.values[name].assign(static_cast<const char*>(items), count * bytes_of(type));
      return;
    }
    std::vector<Descriptor> given;
    for (int64_t i = 0; i < count; ++i) {
      if (const Descriptor* item = static_cast<Descriptor* const*>(items)[i])
        given.push_back(*item);
    }
    node.children[name] = std::move(given);
  });
}

// Descriptors are given back by filling in ones that the program has made.
int cudnnBackendGetAttribute(Descriptor* descriptor, int name, ValueType type, int64_t room,
                             int64_t* count, void* items) {
  return cudnn([&] {
    const Node& node = *deref(descriptor);
    const size_t wanted = items && room > 0 ? room : 0;
    size_t present = 0;
    if (const auto held = node.children.find(name); held != node.children.end()) {
      require(type == descriptor_value);
      present = held->second.size();
      for (size_t i = 0; i < std::min(wanted, present); ++i) {
        deref(static_cast<Descriptor**>(items)[i]) = held->second[i];
      }
    } else if (const auto value = node.values.find(name); value != node.values.end()) {
      present = value->second.size() / bytes_of(type);
      value->second.copy(static_cast<char*>(items), std::min(wanted, present) * bytes_of(type));
    }
    if (count) *count = static_cast<int64_t>(present);
  });
}

}  // extern "C"
}  // namespace sim::libraries
