// Executable graphs: instantiating, updating and launching.
#include <algorithm>

#include "sim/driver/block.h"
#include "sim/driver/plan.h"
#include "sim/driver/stream.h"

namespace sim {
namespace {

struct Instance : Object {
  Plan plan;
  cuuint64_t flags = 0;
  GraphAllocations made;  // by the last launch; an update may have changed the plan since
  std::shared_ptr<void> alive = std::make_shared<char>();
};

Instance& instance_at(CUgraphExec handle) {
  return get<Instance>(handle, CUDA_ERROR_INVALID_VALUE);
}

Step& step_at(CUgraphExec instance, CUgraphNode node) {
  Plan& plan = instance_at(instance).plan;
  const auto step = std::ranges::find(plan, node_at(node).id, &Step::node);
  require(step != plan.end());
  return *step;
}

Step& switchable_step(CUgraphExec instance, CUgraphNode node) {
  Step& step = step_at(instance, node);
  const CUgraphNodeType type = step.params.type;
  require(type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY ||
          type == CU_GRAPH_NODE_TYPE_MEMSET);
  return step;
}

void instantiate(CUgraphExec* handle, CUgraph graph_handle, cuuint64_t flags) {
  Graph& graph = graph_at(graph_handle);
  constexpr cuuint64_t exclusive =
      CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH | CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;
  require(flags < cuuint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY} * 2 &&
          (flags & exclusive) != exclusive);
  const bool has_memory = graph.has_memory_nodes();
  require(!has_memory || (!graph.is_child && graph.instance.expired()));
  Plan plan = plan_of(graph);
  Instance& instance = create<Instance>(handle, nullptr);
  instance.plan = std::move(plan);
  instance.flags = flags & ~cuuint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD};
  graph.instance = instance.alive;
}

CUgraphExecUpdateResultInfo compare(const Plan& old_plan, const Plan& new_plan) {
  if (old_plan.size() != new_plan.size())
    return {CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, nullptr, nullptr};
  for (size_t i = 0; i < old_plan.size(); ++i) {
    if (old_plan[i].dependencies != new_plan[i].dependencies) {
      return {CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, new_plan[i].handle, nullptr};
    }
    if (old_plan[i].params.type != new_plan[i].params.type) {
      return {CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, new_plan[i].handle, nullptr};
    }
  }
  return {CU_GRAPH_EXEC_UPDATE_SUCCESS, nullptr, nullptr};
}

CUgraphExecUpdateResultInfo update(CUgraphExec handle, CUgraph graph_handle) {
  Instance& instance = instance_at(handle);
  Graph& graph = graph_at(graph_handle);
  const Plan plan = plan_of(graph);
  if (graph.has_memory_nodes() && !graph.instance.expired() &&
      graph.instance.lock() != instance.alive) {
    return {CU_GRAPH_EXEC_UPDATE_ERROR_NOT_SUPPORTED, nullptr, nullptr};
  }
  const auto outcome = compare(instance.plan, plan);
  if (outcome.result != CU_GRAPH_EXEC_UPDATE_SUCCESS) return outcome;
  // The steps go on answering to the nodes that they were instantiated from.
  for (size_t i = 0; i < plan.size(); ++i) {
    instance.plan[i].params = plan[i].params;
    instance.plan[i].allocation = plan[i].allocation;
  }
  graph.instance = instance.alive = std::make_shared<char>();
  return outcome;
}

// A child's steps follow its node.
void update_child(CUgraphExec instance, CUgraphNode node, const Graph& graph) {
  Plan& plan = instance_at(instance).plan;
  const size_t first = &step_at(instance, node) - plan.data() + 1;
  const Plan old_steps = plan_of(*node_at(node).child);
  const Plan steps = plan_of(graph);
  require(!graph.has_memory_nodes() && first + steps.size() <= plan.size() &&
          compare(old_steps, steps).result == CU_GRAPH_EXEC_UPDATE_SUCCESS);
  for (size_t i = 0; i < steps.size(); ++i) plan[first + i].params = steps[i].params;
}

}  // namespace

void set_instance_params(CUgraphExec instance, CUgraphNode node, const CUgraphNodeParams& params) {
  Step& step = step_at(instance, node);
  require(step.params.type == params.type);
  if (params.type == CU_GRAPH_NODE_TYPE_GRAPH)
    return update_child(instance, node, graph_at(params.graph.graph));
  step.params = checked(params);
}

namespace api {

void cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph graph, unsigned long long flags) {
  require(!(flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD));
  instantiate(instance, graph, flags);
}

void cuGraphInstantiate_v2(CUgraphExec* instance, CUgraph graph, CUgraphNode* bad_node, char* log,
                           size_t log_size) {
  give(bad_node, nullptr);
  if (log_size > 0) give(log, '\0');
  instantiate(instance, graph, 0);
}

void cuGraphInstantiateWithParams(CUgraphExec* instance, CUgraph graph,
                                  CUDA_GRAPH_INSTANTIATE_PARAMS* params) {
  deref(params).hErrNode_out = nullptr;
  params->result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  if (params->flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) stream_for_work(params->hUploadStream);
  instantiate(instance, graph, params->flags);
  params->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
}

// Memory that its launches left allocated stays allocated.
void cuGraphExecDestroy(CUgraphExec instance) { destroy(instance_at(instance)); }

void cuGraphExecGetFlags(CUgraphExec instance, cuuint64_t* flags) {
  deref(flags) = instance_at(instance).flags;
}

void cuGraphExecUpdate_v2(CUgraphExec instance, CUgraph graph,
                          CUgraphExecUpdateResultInfo* outcome) {
  deref(outcome) = {CU_GRAPH_EXEC_UPDATE_ERROR, nullptr, nullptr};
  *outcome = update(instance, graph);
  require(outcome->result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
}

void cuGraphExecUpdate(CUgraphExec instance, CUgraph graph, CUgraphNode* bad_node,
                       CUgraphExecUpdateResult* result) {
  give(result, CU_GRAPH_EXEC_UPDATE_ERROR);
  const auto outcome = update(instance, graph);
  give(bad_node, outcome.errorNode);
  give(result, outcome.result);
  require(outcome.result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
}

void cuGraphNodeSetEnabled(CUgraphExec instance, CUgraphNode node, unsigned enabled) {
  switchable_step(instance, node).enabled = enabled != 0;
}

void cuGraphNodeGetEnabled(CUgraphExec instance, CUgraphNode node, unsigned* enabled) {
  deref(enabled) = switchable_step(instance, node).enabled;
}

void cuGraphUpload(CUgraphExec instance, CUstream stream) {
  instance_at(instance);
  refuse_if_capturing(stream_for_work(stream));
}

void cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  Instance& instance = instance_at(handle);
  Stream& stream = stream_for_work(stream_handle);
  refuse_if_capturing(stream);

  GraphAllocations own;
  for (const Step& step : instance.plan) {
    if (step.params.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) own.insert(step.allocation);
  }
  GraphAllocations outstanding = holding_memory(instance.made);
  outstanding.merge(holding_memory(own));
  require(outstanding.empty() ||
          (instance.flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH));
  reserve_memory(instance.plan, outstanding);

  for (const auto& allocation : outstanding)
    free_block(deref(block_starting_at(allocation->storage.address())));
  instance.made = std::move(own);
  Account& account = stream.device().account();
  run(Plan(instance.plan));
  ++account.launches;
}

}  // namespace api
}  // namespace sim
