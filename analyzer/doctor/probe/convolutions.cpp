// The workspace of the engine that cuDNN's heuristic likes best, through its graph API.
#include <array>
#include <deque>

#include "analyzer/doctor/probe/measuring.h"

namespace gpumem::doctor {
namespace {

// cuDNN's numbers, from cudnn_graph.h.
// NOLINTBEGIN(performance-enum-size): they are passed as int.
enum class Kind {
  convolution = 1,
  config = 3,
  heuristic = 4,
  plan = 5,
  forward = 10,
  graph = 15,
  tensor = 17
};
enum class Type {
  handle = 0,
  data_type = 1,
  int64 = 3,
  real = 4,
  convolution_mode = 7,
  heuristic_mode = 8,
  descriptor = 15
};
enum class Name {
  compute_type = 100,
  mode,
  dilations,
  steps,
  padding_after,
  padding_before,
  dimensions,
  heuristic_mode = 200,
  heuristic_graph,
  heuristic_results,
  plan_handle = 400,
  plan_config,
  plan_workspace,
  alpha = 700,
  beta,
  convolution,
  filter,
  input,
  output,
  graph_handle = 800,
  operations,
  alignment = 900,
  data_type,
  sizes,
  strides,
  id = 906,
};
// NOLINTEND(performance-enum-size)
constexpr int kFloat = 0;
constexpr int kHalf = 2;
constexpr int kCrossCorrelation = 1;
constexpr int kInstantHeuristic = 0;
constexpr size_t kEnginesTried = 8;

using Shape = std::array<int64_t, 4>;
using Two = std::array<int64_t, 2>;

class Descriptor {
 public:
  Descriptor(const Library& cudnn, Kind kind) : cudnn_(cudnn) {
    cudnn("cudnnBackendCreateDescriptor", kind, &raw_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() = default;  // the probe ends in a moment

  template <class Item, size_t Count>
  Descriptor& set(Name name, Type type, const std::array<Item, Count>& items) {
    cudnn_("cudnnBackendSetAttribute", raw_, name, type, int64_t{Count}, items.data());
    return *this;
  }
  Descriptor& set(Name name, Type type, auto item) { return set(name, type, std::array{item}); }
  Descriptor& set(Name name, const Descriptor& child) {
    return set(name, Type::descriptor, child.raw_);
  }
  // How many there are.
  int64_t get(Name name, Type type, int64_t room, void* items) const {
    int64_t count = 0;
    cudnn_("cudnnBackendGetAttribute", raw_, name, type, room, &count, items);
    return std::min(count, room);
  }
  void finish() const { cudnn_("cudnnBackendFinalize", raw_); }
  bool can_finish() const { return cudnn_.status_of("cudnnBackendFinalize", raw_) == 0; }
  void* raw() const { return raw_; }

 private:
  const Library& cudnn_;
  void* raw_ = nullptr;
};

// Channels first, as PyTorch has them by default.
void describe(Descriptor& tensor, int64_t id, int type, const Shape& sizes) {
  const Shape strides{sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3], sizes[3], 1};
  tensor.set(Name::data_type, Type::data_type, type)
      .set(Name::sizes, Type::int64, sizes)
      .set(Name::strides, Type::int64, strides)
      .set(Name::id, Type::int64, id)
      .set(Name::alignment, Type::int64, int64_t{32})
      .finish();
}

uint64_t first_workspace(const Library& cudnn, void* handle, const Descriptor& graph) {
  Descriptor heuristic(cudnn, Kind::heuristic);
  heuristic.set(Name::heuristic_graph, graph)
      .set(Name::heuristic_mode, Type::heuristic_mode, kInstantHeuristic)
      .finish();
  std::deque<Descriptor> configs;
  std::array<void*, kEnginesTried> results{};
  for (void*& result : results) result = configs.emplace_back(cudnn, Kind::config).raw();
  const int64_t count =
      heuristic.get(Name::heuristic_results, Type::descriptor, kEnginesTried, results.data());
  for (int64_t index = 0; index < count; ++index) {
    Descriptor plan(cudnn, Kind::plan);
    plan.set(Name::plan_handle, Type::handle, handle).set(Name::plan_config, configs[index]);
    if (!plan.can_finish()) continue;
    int64_t bytes = 0;
    plan.get(Name::plan_workspace, Type::int64, 1, &bytes);
    return bytes;
  }
  throw std::runtime_error("cuDNN has no engine for a 3 x 3 convolution");
}

// 3 x 3, with as many channels out as in.
uint64_t forward_workspace(const Library& cudnn, void* handle, int type, const Shape& images) {
  Descriptor input(cudnn, Kind::tensor);
  Descriptor filter(cudnn, Kind::tensor);
  Descriptor output(cudnn, Kind::tensor);
  describe(input, 'x', type, images);
  describe(filter, 'w', type, {images[1], images[1], 3, 3});
  describe(output, 'y', type, images);
  Descriptor convolution(cudnn, Kind::convolution);
  convolution.set(Name::compute_type, Type::data_type, kFloat)
      .set(Name::mode, Type::convolution_mode, kCrossCorrelation)
      .set(Name::dimensions, Type::int64, int64_t{2});
  for (const Name name : {Name::dilations, Name::steps, Name::padding_before, Name::padding_after})
    convolution.set(name, Type::int64, Two{1, 1});
  convolution.finish();
  Descriptor forward(cudnn, Kind::forward);
  forward.set(Name::input, input)
      .set(Name::filter, filter)
      .set(Name::output, output)
      .set(Name::convolution, convolution)
      .set(Name::alpha, Type::real, 1.0F)
      .set(Name::beta, Type::real, 0.0F)
      .finish();
  Descriptor graph(cudnn, Kind::graph);
  graph.set(Name::graph_handle, Type::handle, handle).set(Name::operations, forward).finish();
  return first_workspace(cudnn, handle, graph);
}

}  // namespace

// The shapes are those of ResNet-50's four stages, at a batch of 64.
Samples convolution_workspaces(const Library& cudnn) {
  void* handle = nullptr;
  cudnn("cudnnCreate", &handle);
  Samples sizes;
  for (const int type : {kFloat, kHalf}) {
    for (int stage = 0; stage < 4; ++stage) {
      const int64_t side = 56 >> stage;
      sizes.push_back(forward_workspace(cudnn, handle, type, {64, 64 << stage, side, side}));
    }
  }
  return sizes;
}

}  // namespace gpumem::doctor
