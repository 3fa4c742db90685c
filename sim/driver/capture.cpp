// Stream capture: the sequences in progress, and the calls that break them.
#include <algorithm>

#include "sim/driver/graph.h"
#include "sim/driver/stream.h"

namespace sim {
namespace {

struct Captures : std::vector<std::shared_ptr<Capture>> {};

void extend(std::vector<CUgraphNode>& frontier, Nodes nodes) {
  for (CUgraphNode node : nodes) {
    if (std::ranges::count(frontier, node) == 0) frontier.push_back(node);
  }
}

void begin(CUstream handle, CUstreamCaptureMode mode, Graph* graph, Nodes dependencies) {
  Stream& stream = stream_at(handle);
  require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  require(!stream.legacy(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!stream.capture, CUDA_ERROR_ILLEGAL_STATE);
  const bool programs_graph = graph != nullptr;
  if (graph) {
    require(!graph->capturing, CUDA_ERROR_ILLEGAL_STATE);
    for (CUgraphNode node : dependencies) node_in(*graph, node);
  } else {
    graph = new Graph;
  }
  graph->capturing = true;
  stream.capture = std::make_shared<Capture>(
      Capture{next_id(), this_thread().id, mode, graph, programs_graph, {&stream}});
  stream.frontier.assign(dependencies.begin(), dependencies.end());
  global<Captures>().push_back(stream.capture);
}

// Whether the first stream waits, however indirectly, for all that the others captured.
bool joined(const Capture& capture) {
  const std::set<CUgraphNode> awaited = with_ancestors(capture.streams.front()->frontier);
  std::vector<CUgraphNode> ends = capture.left_behind;
  for (const Stream* stream : capture.streams) extend(ends, stream->frontier);
  return std::ranges::all_of(ends, [&](CUgraphNode node) { return awaited.contains(node); });
}

void finish(Stream& origin, bool keep_graph) {
  const std::shared_ptr<Capture> capture = origin.capture;
  for (Stream* stream : capture->streams) {
    stream->capture.reset();
    stream->frontier.clear();
  }
  std::erase(global<Captures>(), capture);
  capture->graph->capturing = false;
  if (!keep_graph && !capture->programs_graph) destroy(*capture->graph);
}

// Asking about the legacy stream fails while it would wait for a capture, but harms nothing.
Stream& stream_for_query(CUstream handle) {
  Stream& stream = stream_at(handle);
  require(!stream.legacy() || capturing_streams(*stream.owner, true).empty(),
          CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  return stream;
}

CUstreamCaptureStatus status_of(const Stream& stream) {
  if (!stream.capture) return CU_STREAM_CAPTURE_STATUS_NONE;
  return stream.capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

}  // namespace

bool is_any_capturing() { return !global<Captures>().empty(); }

void refuse_unsafe_call() {
  const Thread& thread = this_thread();
  if (thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  bool refused = false;
  for (const auto& capture : global<Captures>()) {
    const bool forbids = capture->thread == thread.id
                             ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                             : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                   thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (forbids) refused = capture->invalidated = true;
  }
  require(!refused, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void refuse_if_capturing(Stream& stream) {
  if (!stream.capture) return;
  stream.capture->invalidated = true;
  fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

std::vector<Stream*> capturing_streams(const Context& context, bool blocking_only) {
  std::vector<Stream*> found;
  for (const auto& capture : global<Captures>()) {
    for (Stream* stream : capture->streams) {
      const bool blocking = !(stream->flags & CU_STREAM_NON_BLOCKING);
      if (stream->owner == &context && (blocking || !blocking_only)) found.push_back(stream);
    }
  }
  return found;
}

void wait_for_captured(Stream& stream, const Event& event) {
  const auto capture = event.capture.lock();
  require(capture);
  if (stream.legacy()) {
    capture->invalidated = true;
    fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  if (stream.capture && stream.capture != capture) {
    stream.capture->invalidated = capture->invalidated = true;
    fail(CUDA_ERROR_STREAM_CAPTURE_MERGE);
  }
  if (!stream.capture) capture->streams.push_back(&stream);
  stream.capture = capture;
  extend(stream.frontier, event.frontier);
}

void abandon_capture(Stream& stream) {
  Capture& capture = *stream.capture;
  if (capture.streams.front() == &stream) return finish(stream, false);
  std::erase(capture.streams, &stream);
  extend(capture.left_behind, stream.frontier);
}

namespace api {

void cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  begin(stream, mode, nullptr, {});
}

void cuStreamBeginCapture(CUstream stream) {
  begin(stream, CU_STREAM_CAPTURE_MODE_GLOBAL, nullptr, {});
}

void cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode* dependencies,
                                 const CUgraphEdgeData*, size_t count, CUstreamCaptureMode mode) {
  begin(stream, mode, &graph_at(graph), nodes_at(dependencies, count));
}

void cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  Stream& stream = stream_at(handle);
  require(stream.capture, CUDA_ERROR_ILLEGAL_STATE);
  Capture& capture = *stream.capture;
  if (capture.streams.front() != &stream) {
    capture.invalidated = true;
    fail(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  }
  require(capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture.thread == this_thread().id,
          CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  const CUresult result = capture.invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                          : joined(capture)   ? CUDA_SUCCESS
                                              : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  give(graph, result == CUDA_SUCCESS ? capture.graph->as<CUgraph>() : nullptr);
  finish(stream, result == CUDA_SUCCESS && graph);
  require(result == CUDA_SUCCESS, result);
}

void cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  require(deref(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED);
  std::swap(*mode, this_thread().capture_mode);
}

void cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  deref(status) = status_of(stream_for_query(stream));
}

void cuStreamGetCaptureInfo_v3(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                               CUgraph* graph, const CUgraphNode** dependencies,
                               const CUgraphEdgeData** edges, size_t* count) {
  const Stream& stream = stream_for_query(handle);
  deref(status) = status_of(stream);
  if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
  give(id, stream.capture->id);
  give(graph, stream.capture->graph->as<CUgraph>());
  give(dependencies, stream.frontier.data());
  give(count, stream.frontier.size());
  stream.capture->plain_edges.resize(stream.frontier.size());
  give(edges, stream.capture->plain_edges.data());
}

void cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                               CUgraph* graph, const CUgraphNode** dependencies, size_t* count) {
  api::cuStreamGetCaptureInfo_v3(stream, status, id, graph, dependencies, nullptr, count);
}

void cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id) {
  api::cuStreamGetCaptureInfo_v2(stream, status, id, nullptr, nullptr, nullptr);
}

void cuStreamUpdateCaptureDependencies(CUstream handle, CUgraphNode* dependencies, size_t count,
                                       unsigned flags) {
  Stream& stream = stream_for_work(handle);
  require(stream.capture, CUDA_ERROR_ILLEGAL_STATE);
  require(flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  // The array may be the frontier itself, as cuStreamGetCaptureInfo gave it out.
  std::vector<CUgraphNode> frontier;
  if (flags == CU_STREAM_ADD_CAPTURE_DEPENDENCIES) frontier = stream.frontier;
  extend(frontier, nodes_at(dependencies, count));
  for (CUgraphNode node : frontier) node_in(*stream.capture->graph, node);
  stream.frontier = std::move(frontier);
}

void cuStreamUpdateCaptureDependencies_v2(CUstream stream, CUgraphNode* dependencies,
                                          const CUgraphEdgeData*, size_t count, unsigned flags) {
  api::cuStreamUpdateCaptureDependencies(stream, dependencies, count, flags);
}

}  // namespace api
}  // namespace sim
