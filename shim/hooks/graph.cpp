// Graphs. What one allocates and frees is read when it is instantiated, and counts at each launch.
#include "shim/hooks/counting.h"
#include "shim/hooks/graph_steps.h"
#include "shim/hooks/launch_count.h"
#include "shim/hooks/uses.h"

namespace gpumem::shim {
namespace {

void forget_plan(Process& process, CUgraphExec executable) {
  if (const GraphPlan* plan = process.handles.graphs.find(key_of(executable))) {
    std::free(plan->steps);
    process.handles.graphs.erase(key_of(executable));
    process.graph_plans = process.handles.graphs.size();
  }
}

bool list_leftovers(Ledger& ledger, const GraphPlan& plan, Vec<GraphStep>& frees) {
  for (size_t index = 0; index < plan.size; ++index) {
    const GraphStep& step = plan.steps[index];
    const bool ours = index < plan.leftovers || !step.is_free;
    if (ours && ledger.is_live(step.address) && !frees.push({true, {}, step.address, 0}))
      return false;
  }
  return true;
}

// An update has no flags of its own, and keeps the executable's.
CUresult note_plan(CUresult result, const CUgraphExec* executable, CUgraph graph,
                   std::optional<uint64_t> flags) {
  if (result != CUDA_SUCCESS) return result;
  const RelaxedCaptureMode relaxed;
  Vec<GraphStep> own_steps;
  const bool known = read_graph_steps(graph, own_steps);
  return on_success(result, [&](Process& process) {
    if (!known) process.recorder.problem("the driver did not say what a graph allocates");
    const GraphPlan* old = process.handles.graphs.find(key_of(*executable));
    const bool auto_free = flags ? (*flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH) != 0
                                 : old != nullptr && old->auto_free;
    Vec<GraphStep> steps;
    bool stored = flags || !auto_free || list_leftovers(process.ledger, *old, steps);
    const size_t leftovers = steps.size();
    stored = stored && steps.append(own_steps);
    if (!stored) process.recorder.lose(format::kLostMemory);
    forget_plan(process, *executable);
    if (steps.empty()) return;
    const size_t size = steps.size();
    process.note(process.handles.graphs, key_of(*executable),
                 {steps.release(), size, leftovers, auto_free});
    process.graph_plans = process.handles.graphs.size();
  });
}

CUresult instantiate_with_log(auto real, CUgraphExec* executable, CUgraph graph, auto... log) {
  return note_plan(real(executable, graph, log...), executable, graph, 0);
}

CUresult instantiate_with_flags(auto real, CUgraphExec* executable, CUgraph graph,
                                unsigned long long flags) {
  return note_plan(real(executable, graph, flags), executable, graph, flags);
}

CUresult instantiate_with_parameters(auto real, CUgraphExec* executable, CUgraph graph,
                                     CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  const CUresult result = real(executable, graph, parameters);
  return result == CUDA_SUCCESS ? note_plan(result, executable, graph, parameters->flags) : result;
}

CUresult update_graph(auto real, CUgraphExec executable, CUgraph graph, auto... outcome) {
  return note_plan(real(executable, graph, outcome...), &executable, graph, std::nullopt);
}

CUresult destroy_graph(auto real, CUgraphExec executable) {
  if (Process* process = existing_process()) {
    with_lock(*process, [&](Process&) { forget_plan(*process, executable); });
  }
  return real(executable);
}

void count_plan(Process& process, GraphPlan& plan, CUresult result) {
  const std::span steps(plan.steps, plan.size);
  if (result != CUDA_SUCCESS) return process.ledger.fail_graph(steps);
  process.ledger.launch_graph(steps, plan.auto_free);
  if (plan.leftovers == 0) return;
  std::ranges::copy(steps.subspan(plan.leftovers), plan.steps);
  plan.size -= std::exchange(plan.leftovers, 0);
}

CUresult launch_graph(auto real, CUgraphExec executable, CUstream stream) {
  const Process* known = existing_process();
  bool has_plan = known != nullptr && known->graph_plans.load(std::memory_order_relaxed) != 0;
  bool admitted = true;
  if (has_plan) {
    with_process([&](Process& process) {
      const GraphPlan* plan = process.handles.graphs.find(key_of(executable));
      has_plan = plan != nullptr;
      admitted = !has_plan ||
                 process.ledger.has_room_for_graph({plan->steps, plan->size}, plan->auto_free);
    });
  }
  const bool captured = is_capturing(real.stream(stream));
  const CUresult result =
      admitted || captured ? real(executable, stream) : CUDA_ERROR_OUT_OF_MEMORY;
  if (!is_counted(result) || captured) return result;
  if (result == CUDA_SUCCESS)
    count_launch(kGraphLaunch, real.stream(stream), [] { return Shape{}; });
  if (is_advised(result)) note_uses(format::WorkKind::blind_launch, {});
  if (!has_plan) return result;

  uint64_t devices = 0;
  with_caller([&](Process& process) {
    GraphPlan* plan = process.handles.graphs.find(key_of(executable));
    if (plan == nullptr) return;
    count_plan(process, *plan, result);
    for (const GraphStep& step : std::span(plan->steps, plan->size)) {
      if (!step.is_free) devices |= device_bit(step.place.account);
    }
  });
  note_pool_use(devices);
  return result;
}

}  // namespace
}  // namespace gpumem::shim

GPUMEM_GRAPH_HOOKS(GPUMEM_DEFINE_HOOK)
