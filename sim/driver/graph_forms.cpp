// The calls that add, read and change one type of node, each turned into a CUgraphNodeParams.
#include "sim/driver/graph.h"

namespace sim {
namespace {

// An older version of a parameter struct is the start of the newer one.
template <class To, class From>
void copy_common(To& to, const From& from) {
  std::memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
}

template <class Params>
CUgraphNodeParams wrap(CUgraphNodeType type, const Params* params) {
  auto node = operation(type);
  copy_common(node.reserved1, deref(params));
  return node;
}

template <class Params>
void unwrap(CUgraphNodeType type, CUgraphNode handle, Params* params) {
  const Node& node = node_at(handle);
  require(node.params.type == type);
  copy_common(deref(params), node.params.reserved1);
}

CUgraphNodeParams wrap_copy(const CUDA_MEMCPY3D* copy, CUcontext context) {
  auto node = operation(CU_GRAPH_NODE_TYPE_MEMCPY);
  node.memcpy.copyCtx = context;
  node.memcpy.copyParams = deref(copy);
  return node;
}

Node& add(CUgraphNode* handle, CUgraph graph, const CUgraphNode* after, size_t count,
          const CUgraphNodeParams& params) {
  CUgraphNode& result = deref(handle);
  Node& node = add_node(graph_at(graph), nodes_at(after, count), params);
  result = node.handle();
  return node;
}

void set(CUgraphNode handle, const CUgraphNodeParams& params) {
  Node& node = node_at(handle);
  require(node.params.type == params.type);
  node.params = checked(params);
}

}  // namespace

namespace api {

void cuGraphAddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                    CUgraphNodeParams* params) {
  const Node& added = add(node, graph, after, count, deref(params));
  if (params->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) params->alloc.dptr = added.params.alloc.dptr;
}

void cuGraphAddNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                       const CUgraphEdgeData*, size_t count, CUgraphNodeParams* params) {
  api::cuGraphAddNode(node, graph, after, count, params);
}

void cuGraphNodeSetParams(CUgraphNode node, CUgraphNodeParams* params) { set(node, deref(params)); }

void cuGraphExecNodeSetParams(CUgraphExec instance, CUgraphNode node, CUgraphNodeParams* params) {
  set_instance_params(instance, node, deref(params));
}

void cuGraphAddKernelNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                             size_t count, const CUDA_KERNEL_NODE_PARAMS* params) {
  add(node, graph, after, count, wrap(CU_GRAPH_NODE_TYPE_KERNEL, params));
}

void cuGraphKernelNodeGetParams_v2(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* params) {
  unwrap(CU_GRAPH_NODE_TYPE_KERNEL, node, params);
}

void cuGraphKernelNodeSetParams_v2(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* params) {
  set(node, wrap(CU_GRAPH_NODE_TYPE_KERNEL, params));
}

void cuGraphExecKernelNodeSetParams_v2(CUgraphExec instance, CUgraphNode node,
                                       const CUDA_KERNEL_NODE_PARAMS* params) {
  set_instance_params(instance, node, wrap(CU_GRAPH_NODE_TYPE_KERNEL, params));
}

void cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                          const CUDA_KERNEL_NODE_PARAMS_v1* params) {
  add(node, graph, after, count, wrap(CU_GRAPH_NODE_TYPE_KERNEL, params));
}

void cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS_v1* params) {
  unwrap(CU_GRAPH_NODE_TYPE_KERNEL, node, params);
}

void cuGraphKernelNodeSetParams(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v1* params) {
  set(node, wrap(CU_GRAPH_NODE_TYPE_KERNEL, params));
}

void cuGraphExecKernelNodeSetParams(CUgraphExec instance, CUgraphNode node,
                                    const CUDA_KERNEL_NODE_PARAMS_v1* params) {
  set_instance_params(instance, node, wrap(CU_GRAPH_NODE_TYPE_KERNEL, params));
}

void cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                          const CUDA_MEMSET_NODE_PARAMS* params, CUcontext) {
  add(node, graph, after, count, wrap(CU_GRAPH_NODE_TYPE_MEMSET, params));
}

void cuGraphMemsetNodeGetParams(CUgraphNode node, CUDA_MEMSET_NODE_PARAMS* params) {
  unwrap(CU_GRAPH_NODE_TYPE_MEMSET, node, params);
}

void cuGraphMemsetNodeSetParams(CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS* params) {
  set(node, wrap(CU_GRAPH_NODE_TYPE_MEMSET, params));
}

void cuGraphExecMemsetNodeSetParams(CUgraphExec instance, CUgraphNode node,
                                    const CUDA_MEMSET_NODE_PARAMS* params, CUcontext) {
  set_instance_params(instance, node, wrap(CU_GRAPH_NODE_TYPE_MEMSET, params));
}

void cuGraphAddHostNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                        const CUDA_HOST_NODE_PARAMS* params) {
  add(node, graph, after, count, wrap(CU_GRAPH_NODE_TYPE_HOST, params));
}

void cuGraphHostNodeGetParams(CUgraphNode node, CUDA_HOST_NODE_PARAMS* params) {
  unwrap(CU_GRAPH_NODE_TYPE_HOST, node, params);
}

void cuGraphHostNodeSetParams(CUgraphNode node, const CUDA_HOST_NODE_PARAMS* params) {
  set(node, wrap(CU_GRAPH_NODE_TYPE_HOST, params));
}

void cuGraphExecHostNodeSetParams(CUgraphExec instance, CUgraphNode node,
                                  const CUDA_HOST_NODE_PARAMS* params) {
  set_instance_params(instance, node, wrap(CU_GRAPH_NODE_TYPE_HOST, params));
}

void cuGraphAddEventRecordNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                               size_t count, CUevent value) {
  add(node, graph, after, count, wrap(CU_GRAPH_NODE_TYPE_EVENT_RECORD, &value));
}

void cuGraphEventRecordNodeGetEvent(CUgraphNode node, CUevent* value) {
  unwrap(CU_GRAPH_NODE_TYPE_EVENT_RECORD, node, value);
}

void cuGraphEventRecordNodeSetEvent(CUgraphNode node, CUevent value) {
  set(node, wrap(CU_GRAPH_NODE_TYPE_EVENT_RECORD, &value));
}

void cuGraphExecEventRecordNodeSetEvent(CUgraphExec instance, CUgraphNode node, CUevent value) {
  set_instance_params(instance, node, wrap(CU_GRAPH_NODE_TYPE_EVENT_RECORD, &value));
}

void cuGraphAddEventWaitNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                             size_t count, CUevent value) {
  add(node, graph, after, count, wrap(CU_GRAPH_NODE_TYPE_WAIT_EVENT, &value));
}

void cuGraphEventWaitNodeGetEvent(CUgraphNode node, CUevent* value) {
  unwrap(CU_GRAPH_NODE_TYPE_WAIT_EVENT, node, value);
}

void cuGraphEventWaitNodeSetEvent(CUgraphNode node, CUevent value) {
  set(node, wrap(CU_GRAPH_NODE_TYPE_WAIT_EVENT, &value));
}

void cuGraphExecEventWaitNodeSetEvent(CUgraphExec instance, CUgraphNode node, CUevent value) {
  set_instance_params(instance, node, wrap(CU_GRAPH_NODE_TYPE_WAIT_EVENT, &value));
}

void cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, CUgraph value) {
  add(node, graph, after, count, wrap(CU_GRAPH_NODE_TYPE_GRAPH, &value));
}

void cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* value) {
  unwrap(CU_GRAPH_NODE_TYPE_GRAPH, node, value);
}

void cuGraphExecChildGraphNodeSetParams(CUgraphExec instance, CUgraphNode node, CUgraph value) {
  set_instance_params(instance, node, wrap(CU_GRAPH_NODE_TYPE_GRAPH, &value));
}

void cuGraphAddMemFreeNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                           CUdeviceptr value) {
  add(node, graph, after, count, wrap(CU_GRAPH_NODE_TYPE_MEM_FREE, &value));
}

void cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr* value) {
  unwrap(CU_GRAPH_NODE_TYPE_MEM_FREE, node, value);
}

void cuGraphAddMemAllocNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                            size_t count, CUDA_MEM_ALLOC_NODE_PARAMS* params) {
  const Node& added = add(node, graph, after, count, wrap(CU_GRAPH_NODE_TYPE_MEM_ALLOC, params));
  params->dptr = added.params.alloc.dptr;
}

void cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* params) {
  unwrap(CU_GRAPH_NODE_TYPE_MEM_ALLOC, node, params);
}

void cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count) {
  add(node, graph, after, count, operation(CU_GRAPH_NODE_TYPE_EMPTY));
}

void cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                          const CUDA_MEMCPY3D* copy, CUcontext context) {
  add(node, graph, after, count, wrap_copy(copy, context));
}

void cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D* copy) {
  CUDA_MEMCPY_NODE_PARAMS params;
  unwrap(CU_GRAPH_NODE_TYPE_MEMCPY, node, &params);
  deref(copy) = params.copyParams;
}

void cuGraphMemcpyNodeSetParams(CUgraphNode node, const CUDA_MEMCPY3D* copy) {
  set(node, wrap_copy(copy, nullptr));
}

void cuGraphExecMemcpyNodeSetParams(CUgraphExec instance, CUgraphNode node,
                                    const CUDA_MEMCPY3D* copy, CUcontext context) {
  set_instance_params(instance, node, wrap_copy(copy, context));
}

}  // namespace api
}  // namespace sim
