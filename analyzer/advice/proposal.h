// A change that may be worth making, before it is priced, and the words that all of them share.
#pragma once

#include "analyzer/advice/pricing.h"

namespace gpumem::advice {

enum class Cost : uint8_t { none, time, numerics };

struct Proposal {
  const char* kind;
  Cost cost;
  std::string message;
  uint32_t block;  // whose site it is shown with
  Edit edit;
};
using Proposals = std::vector<Proposal>;

// Smaller blocks have no shape, and are not worth advice of their own.
inline constexpr uint64_t kSmallBlock = 128 << 10;

// The block among an edit's that is the largest, and of those the first. One of the
// `likeliest` pass comes before any other.
uint32_t largest_of(const Story& story, const Edit& edit, std::optional<Pass> likeliest = {});

// "train.py:88"
std::string place_text(const report::Frame& frame);
// That of the innermost of the program's own frames.
std::string place_text(const report::Stack& stack);
// Of the program's frames in a stack, the one in which it parts from the other, or else the
// innermost.
report::Frame frame_beside(const report::Stack& stack, const report::Stack& other);
// That frame's place, as "line 63" if that is in the same file as `beside`.
std::string place_text(const report::Stack& stack, const report::Stack& beside);
// "`logits`"
std::string code_text(const std::string& name);
// "`logits` (bf16, 8 x 2048 x 128256)", or "`history[...]` (8 tensors of …)"
std::string tensor_text(const Story& story, const std::string& name, const Block& block,
                        size_t count = 1);
// How many of those blocks were alive at one time, at most.
size_t most_at_once(const Story& story, const std::vector<uint32_t>& blocks);

// Each of these adds what it finds. The first three need no uses.
void propose_for_optimizers(const Story& story, Proposals& proposals);
void propose_for_gradients(const Story& story, Proposals& proposals);
void propose_expanding(const Story& story, Replay::Allocator allocator, Proposals& proposals);
void propose_for_buffers(const Story& story, Time peak, Proposals& proposals);
class Holds;
void propose_for_graphs(const Holds& holds, Proposals& proposals);
void propose_for_stale_objects(const Holds& holds, Proposals& proposals);
void propose_for_variables(const Holds& holds, Proposals& proposals);
void propose_checkpoints(const Holds& holds, Proposals& proposals);
void propose_smaller_batch(const Story& story, Proposals& proposals);
void propose_lower_precision(const Holds& holds, Proposals& proposals);
void propose_chunked_loss(const Story& story, Proposals& proposals);

}  // namespace gpumem::advice
