// cuDNN's recurrent networks: where each weight lies, and how much scratch memory a pass takes.
#include "sim/libraries/cudnn.h"
#include "sim/libraries/guesses.h"

namespace sim::libraries {
namespace {

enum Cell : int { relu_cell, tanh_cell, lstm, gru };
enum Biases : int { no_bias, input_bias, both_biases, recurrent_bias };

struct Sequences {
  size_t steps = 0;  // of all sequences together
};

// A layer's part is one direction of it. Each gate has a matrix for the input and one for the
// hidden state. All matrices come first, part after part, and then all biases in the same order.
struct Network {
  int gates() const { return cell == lstm ? 4 : cell == gru ? 3 : 1; }
  int parts() const { return layers * directions; }
  bool projects() const { return cell == lstm && output < hidden; }

  // Rows and columns, or zeros if there is no such matrix.
  std::pair<int, int> matrix(int part, int index) const {
    if (index == 2 * gates()) return projects() ? std::pair{output, hidden} : std::pair{0, 0};
    if (index >= gates()) return {hidden, output};
    if (part >= directions) return {hidden, output * directions};
    return skips_input ? std::pair{0, 0} : std::pair{hidden, input};
  }

  int bias(int index) const {
    const Biases own = index < gates() ? input_bias : recurrent_bias;
    return index < 2 * gates() && (biases == both_biases || biases == own) ? hidden : 0;
  }

  // The bytes of the matrices, and of the biases, that come before those of `part` and `index`.
  std::pair<size_t, size_t> bytes_before(int part, int index) const {
    const int per_part = 2 * gates() + 1;
    size_t in_matrices = 0;
    size_t in_biases = 0;
    for (int i = 0; i < part * per_part + index; ++i) {
      const auto [rows, columns] = matrix(i / per_part, i % per_part);
      in_matrices += element_bytes(type) * rows * columns;
      in_biases += element_bytes(type) * bias(i % per_part);
    }
    return {in_matrices, in_biases};
  }

  Cell cell = relu_cell;
  Biases biases = no_bias;
  int directions = 1;
  bool skips_input = false;
  int type = 0;
  int input = 0;
  int hidden = 0;
  int output = 0;
  int layers = 0;
};

void describe(Tensor* tensor, void** pointer, int type, std::pair<int, int> shape, char* address) {
  const auto [rows, columns] = shape;
  if (tensor)
    *tensor = rows ? Tensor{type, 0, {1, rows, columns}, {rows * columns, columns, 1}} : Tensor{};
  if (pointer) *pointer = rows ? address : nullptr;
}

}  // namespace

extern "C" {

CUDNN_OBJECT(RNNDescriptor, Network)
CUDNN_OBJECT(RNNDataDescriptor, Sequences)

int cudnnSetRNNDescriptor_v8(Network* network, int, Cell cell, Biases biases, int bidirectional,
                             int skips_input, int type, int, int, int input, int hidden,
                             int projected, int layers) {
  return cudnn([&] {
    require(input > 0 && hidden > 0 && layers > 0 && projected >= 0 && projected <= hidden);
    deref(network) = {cell,
                      biases,
                      bidirectional ? 2 : 1,
                      skips_input != 0,
                      type,
                      input,
                      hidden,
                      projected ? projected : hidden,
                      layers};
  });
}

int cudnnSetRNNDataDescriptor(Sequences* sequences, int, int, int longest, int count) {
  return cudnn([&] {
    require(longest > 0 && count > 0);
    deref(sequences).steps = static_cast<size_t>(longest) * count;
  });
}

int cudnnGetRNNWeightSpaceSize(Handle*, const Network* network, size_t* size) {
  return cudnn([&] {
    const auto [matrices, biases] = deref(network).bytes_before(network->parts(), 0);
    deref(size) = matrices + biases;
  });
}

int cudnnGetRNNWeightParams(Handle*, const Network* network, int part, size_t, char* weights,
                            int index, Tensor* matrix, void** matrix_address, Tensor* bias,
                            void** bias_address) {
  return cudnn([&] {
    const Network& n = deref(network);
    require(part >= 0 && part < n.parts() && index >= 0 && index <= 2 * n.gates());
    const auto [matrices, biases] = n.bytes_before(part, index);
    char* first_bias = weights + n.bytes_before(n.parts(), 0).first;
    describe(matrix, matrix_address, n.type, n.matrix(part, index), weights + matrices);
    describe(bias, bias_address, n.type, {n.bias(index), 1}, first_bias + biases);
  });
}

// The workspace holds one layer's gates. The reserve holds what back-propagation needs: every
// layer's gates, its output and, but for the simplest cells, one more state.
int cudnnGetRNNTempSpaceSizes(Handle*, const Network* network, int training,
                              const Sequences* sequences, size_t* workspace, size_t* reserve) {
  return cudnn([&] {
    const Network& n = deref(network);
    const size_t state = element_bytes(n.type) * deref(sequences).steps * n.hidden * n.directions;
    add_caveat(
        "cuDNN's workspace and reserve for recurrent layers were guessed, and can be much of "
        "the peak.");
    const size_t gates = state * n.gates();
    const size_t kept = training ? state * n.layers * (n.gates() + (n.gates() > 1 ? 2 : 1)) : 0;
    // Both are held at once, so their range is that of the sum.
    const size_t both = guessed_bytes(Assumed::rnn_workspace, gates + kept);
    const size_t own = guessed_bytes(Assumed::rnn_workspace, gates);
    if (workspace) *workspace = own;
    if (reserve) *reserve = both - own;
  });
}

}  // extern "C"
}  // namespace sim::libraries
