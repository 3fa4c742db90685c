// Launches, modules, stream capture and graphs.
#include <thread>

#include "test/unit/catch.h"
#include "test/unit/sim/calls.h"

namespace {

CUresult end_capture(CUstream stream) {
  CUgraph graph = nullptr;
  return cuStreamEndCapture(stream, &graph);
}

std::string ran;

// A host node that adds `text` to `ran`.
CUgraphNode add_note(CUgraph graph, const char* text) {
  const CUDA_HOST_NODE_PARAMS params{[](void* note) { ran += static_cast<char*>(note); },
                                     const_cast<char*>(text)};
  CUgraphNode node = nullptr;
  ok(cuGraphAddHostNode(&node, graph, nullptr, 0, &params));
  return node;
}

CUgraph new_graph() {
  CUgraph graph = nullptr;
  ok(cuGraphCreate(&graph, 0));
  return graph;
}

}  // namespace

TEST_CASE_METHOD(OnGpu, "a launch is checked against the card's limits") {
  CUfunction kernel = new_kernel();
  const auto with_shared = [&](unsigned bytes) {
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, bytes, nullptr, nullptr, nullptr);
  };
  CHECK(launch(kernel, nullptr, 1024) == CUDA_SUCCESS);
  CHECK(launch(kernel, nullptr, 1025) == CUDA_ERROR_INVALID_VALUE);
  CHECK(launch(kernel, nullptr, 0) == CUDA_ERROR_INVALID_VALUE);
  CHECK(launch(nullptr, nullptr) == CUDA_ERROR_INVALID_HANDLE);
  CHECK(with_shared(100 << 10) == CUDA_ERROR_INVALID_VALUE);
  ok(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 100 << 10));
  CHECK(with_shared(100 << 10) == CUDA_SUCCESS);
  // An H100 holds two such blocks on each of its 132 multiprocessors.
  CHECK(cuLaunchCooperativeKernel(kernel, 264, 1, 1, 1024, 1, 1, 0, nullptr, nullptr) ==
        CUDA_SUCCESS);
  CHECK(cuLaunchCooperativeKernel(kernel, 265, 1, 1, 1024, 1, 1, 0, nullptr, nullptr) ==
        CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
}

TEST_CASE_METHOD(OnGpu, "a library's kernels keep their names, and its variables their sizes") {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  const char* name = nullptr;
  size_t size = 0;
  ok(cuLibraryLoadData(&library, ".version 8.0\n.visible .global .align 4 .f32 grid[3][5] = {1};\n",
                       nullptr, nullptr, 0, nullptr, nullptr, 0));
  ok(cuLibraryGetGlobal(nullptr, &size, library, "grid"));
  CHECK(size == 60);
  ok(cuLibraryGetKernel(&kernel, library, "scale"));
  ok(cuKernelGetName(&name, kernel));
  CHECK(std::string(name) == "scale");
  CHECK(cuFuncGetName(&name, reinterpret_cast<CUfunction>(kernel)) == CUDA_ERROR_INVALID_HANDLE);
  CHECK(launch(reinterpret_cast<CUfunction>(kernel), nullptr) == CUDA_SUCCESS);
  ok(cuLibraryUnload(library));
  CHECK(cuKernelGetName(&name, kernel) == CUDA_ERROR_INVALID_HANDLE);
}

TEST_CASE_METHOD(OnGpu, "a query destroys the capture that it interrupts") {
  CUstream stream = new_stream();
  CUmemoryPool pool = nullptr;
  CUdevice device = 0;
  unsigned long long number = 0;
  ok(cuDeviceGetDefaultMemPool(&pool, 0));
  ok(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CUresult result = CUDA_SUCCESS;
  SECTION("device") { result = cuStreamGetDevice(stream, &device); }
  SECTION("id") { result = cuStreamGetId(stream, &number); }
  SECTION("synchronize") { result = cuCtxSynchronize(); }
  SECTION("pool, from another thread") {
    std::jthread([&] {
      result = cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &number);
    }).join();
  }
  CHECK(result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  CHECK(launch(new_kernel(), stream) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  CHECK(end_capture(stream) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_CASE_METHOD(OnGpu, "the capture modes decide who may allocate meanwhile") {
  constexpr auto global = CU_STREAM_CAPTURE_MODE_GLOBAL;
  constexpr auto local = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
  constexpr auto relaxed = CU_STREAM_CAPTURE_MODE_RELAXED;
  const auto allowed = [&](CUstreamCaptureMode begun, CUstreamCaptureMode mode, bool same_thread) {
    CUstream stream = new_stream();
    ok(cuStreamBeginCapture_v2(stream, begun));
    const auto attempt = [&] {
      CUdeviceptr pointer = 0;
      ok(cuCtxSetCurrent(context));
      ok(cuThreadExchangeStreamCaptureMode(&mode));
      cuMemAlloc_v2(&pointer, 1);
      ok(cuThreadExchangeStreamCaptureMode(&mode));
    };
    same_thread ? attempt() : std::jthread(attempt).join();
    return end_capture(stream) == CUDA_SUCCESS;
  };
  CHECK_FALSE(allowed(global, global, false));
  CHECK_FALSE(allowed(local, local, true));
  CHECK(allowed(global, local, false));
  CHECK(allowed(local, global, false));
  CHECK(allowed(global, relaxed, true));
  CHECK(allowed(relaxed, global, true));
}

TEST_CASE_METHOD(OnGpu, "the legacy stream can be asked about during a capture, but not used") {
  CUstream stream = new_stream();
  CUstreamCaptureStatus status{};
  ok(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK(cuStreamIsCapturing(nullptr, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  CHECK(cuStreamIsCapturing_ptsz(nullptr, &status) == CUDA_SUCCESS);
  ok(cuStreamIsCapturing(stream, &status));
  CHECK(status == CU_STREAM_CAPTURE_STATUS_ACTIVE);
  CHECK(launch(new_kernel(), nullptr) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  CHECK(end_capture(stream) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_CASE_METHOD(OnGpu, "a stream that an event drew into a capture must be joined back") {
  CUstream origin = new_stream();
  CUstream side = new_stream();
  CUevent event = nullptr;
  ok(cuEventCreate(&event, 0));
  const auto follow = [&](CUstream later, CUstream earlier) {
    ok(cuEventRecord(event, earlier));
    ok(cuStreamWaitEvent(later, event, 0));
    ok(launch(new_kernel(), later));
  };
  ok(cuStreamBeginCapture_v2(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
  follow(side, origin);
  CHECK(end_capture(origin) == CUDA_ERROR_STREAM_CAPTURE_UNJOINED);

  size_t edges = 0;
  CUgraph graph = capture(origin, [&] {
    follow(side, origin);
    follow(origin, side);
  });
  ok(cuGraphGetEdges(graph, nullptr, nullptr, &edges));
  CHECK(edges == 1);
}

TEST_CASE_METHOD(OnGpu, "a graph runs its oldest ready node first, and a child in its place") {
  CUgraph child = new_graph();
  add_note(child, "x");
  add_note(child, "y");
  CUgraph graph = new_graph();
  CUgraphNode a = add_note(graph, "a");
  CUgraphNode nested = nullptr;
  ok(cuGraphAddChildGraphNode(&nested, graph, nullptr, 0, child));
  CUgraphNode b = add_note(graph, "b");
  add_note(graph, "c");
  ok(cuGraphAddDependencies(graph, &b, &a, 1));
  ran.clear();
  ok(cuGraphLaunch(instantiate(graph), nullptr));
  CHECK(ran == "xybac");

  CUgraphExec instance = nullptr;
  ok(cuGraphAddDependencies(graph, &a, &b, 1));
  CHECK(cuGraphInstantiateWithFlags(&instance, graph, 0) == CUDA_ERROR_INVALID_VALUE);
}

TEST_CASE_METHOD(OnGpu, "an instance's child takes new parameters but not a new shape") {
  const auto noting = [&](const char* note) {
    CUgraph child = new_graph();
    add_note(child, note);
    return child;
  };
  CUgraph graph = new_graph();
  add_note(graph, "a");
  CUgraphNode nested = nullptr;
  ok(cuGraphAddChildGraphNode(&nested, graph, nullptr, 0, noting("x")));
  add_note(graph, "b");
  CUgraphExec instance = instantiate(graph);
  ok(cuGraphExecChildGraphNodeSetParams(instance, nested, noting("y")));
  CHECK(cuGraphExecChildGraphNodeSetParams(instance, nested, new_graph()) ==
        CUDA_ERROR_INVALID_VALUE);
  ran.clear();
  ok(cuGraphLaunch(instance, nullptr));
  CHECK(ran == "ayb");
}

TEST_CASE_METHOD(OnGpu, "an update takes new parameters but not a new shape") {
  CUstream stream = new_stream();
  const CUdeviceptr block = allocate(4);
  const auto setting = [&](unsigned value) {
    return capture(stream, [&] { ok(cuMemsetD32Async(block, value, 1, stream)); });
  };
  CUgraphExec instance = instantiate(setting(1));
  CUgraphExecUpdateResultInfo outcome{};
  ok(cuGraphExecUpdate_v2(instance, setting(2), &outcome));
  CHECK(cuGraphExecUpdate_v2(instance, new_graph(), &outcome) ==
        CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  CHECK(outcome.result == CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
  CHECK(word_at(block) == 0);
  ok(cuGraphLaunch(instance, stream));
  CHECK(word_at(block) == 2);
}

TEST_CASE_METHOD(OnGpu, "a graph's allocation outlives the launch and blocks the next") {
  CUstream stream = new_stream();
  CUdeviceptr block = 0;
  CUgraph graph = capture(stream, [&] { block = allocate_async(MiB, stream); });
  CUgraphExec instance = instantiate(graph);
  CUgraphExec second = nullptr;
  CHECK(cuGraphInstantiateWithFlags(&second, graph, 0) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemFree_v2(block) == CUDA_ERROR_INVALID_VALUE);
  ok(cuGraphLaunch(instance, stream));
  CHECK(cuGraphLaunch(instance, stream) == CUDA_ERROR_INVALID_VALUE);

  CUgraphExec freeing = instantiate(capture(stream, [&] { ok(cuMemFreeAsync(block, stream)); }));
  ok(cuGraphLaunch(freeing, stream));
  ok(cuGraphLaunch(instance, stream));
  ok(cuGraphExecDestroy(instance));
  ok(cuGraphDestroy(graph));
  CHECK(cuMemFree_v2(block) == CUDA_SUCCESS);
  ok(cuDeviceGraphMemTrim(0));
}
