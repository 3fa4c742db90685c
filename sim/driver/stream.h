// Streams, events and stream capture. Work is done when it is submitted, so a stream is always idle
// and matters only for its device and its capture.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "sim/driver/context.h"

namespace sim {

inline constexpr int greatest_priority = -5;

struct Graph;

struct Capture {
  uint64_t id;
  uint64_t thread;
  CUstreamCaptureMode mode;
  Graph* graph;
  bool programs_graph;           // given to cuStreamBeginCaptureToGraph
  std::vector<Stream*> streams;  // the first began the capture
  bool invalidated = false;
  std::vector<CUgraphNode> left_behind{};      // the frontiers of streams destroyed meanwhile
  std::vector<CUgraphEdgeData> plain_edges{};  // for cuStreamGetCaptureInfo to point at
};

struct Stream : Object {
  ~Stream() override;

  Device& device() const { return owner->device; }
  bool legacy() const { return owner->state.legacy_stream == this; }

  uint64_t id = next_id();
  bool is_default = false;
  unsigned flags = 0;
  int priority = 0;
  std::map<CUstreamAttrID, CUstreamAttrValue> attributes;
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> frontier;  // what the next captured node depends on
};

struct Event : Object {
  unsigned flags = 0;
  std::optional<std::chrono::steady_clock::time_point> time;
  bool captured = false;  // last recorded in a capture, which may have ended since
  std::weak_ptr<Capture> capture;
  std::vector<CUgraphNode> frontier;
};

Stream& stream_at(CUstream handle);

// The same for a stream that is about to be given work; fails if that would break a capture.
Stream& stream_for_work(CUstream handle);

// Does one operation now, or adds it to the stream's capture. True if it was done now.
bool submit(Stream& stream, CUgraphNodeParams operation);

// Does a copy, a memset, a host function or an event record.
void perform(const CUgraphNodeParams& operation);

void synchronize(Context& context);

// For a call that is unsafe during a capture: fails, and invalidates the captures, if the modes
// forbid it to this thread now.
void refuse_unsafe_call();

// For a call that cannot be captured: fails, and invalidates the capture, if `stream` is in one.
void refuse_if_capturing(Stream& stream);

bool is_any_capturing();

// Each capturing stream of `context`; with `blocking_only`, each that the legacy stream waits for.
std::vector<Stream*> capturing_streams(const Context& context, bool blocking_only);

// Makes the capturing or idle `stream` depend on an event that was recorded in a capture.
void wait_for_captured(Stream& stream, const Event& event);

// Takes a stream that is going away out of its capture; the first stream takes the capture along.
void abandon_capture(Stream& stream);

}  // namespace sim
