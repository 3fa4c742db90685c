// wasteful PATTERN [cured]: each way to hold a buffer for longer than it is needed, and its cure.
// The last few patterns only look wasteful.
#include <cuda_runtime.h>

#include <string>
#include <vector>

namespace {

constexpr size_t kMiB = 1 << 20;
constexpr size_t kLarge = 96 * kMiB + 1000;
constexpr size_t kSmall = 40 * kMiB + 24;
bool cured = false;

struct View {
  int count;
  float* values;
};

__global__ void fill(char tag, View view) { view.values[0] = tag; }
__global__ void add(float* to, const float* from) { to[0] += from[0]; }
__global__ void follow(float** table) { table[0][0] = 1; }
__global__ void sample(cudaTextureObject_t texture, float* to) {
  to[0] = tex1Dfetch<float>(texture, 0);
}

void use(float* buffer) { fill<<<1, 1>>>(1, {1, buffer + 7}); }

void work() {
  float* scratch = nullptr;
  cudaMalloc(&scratch, kLarge);
  use(scratch);
  cudaFree(scratch);
}

void never_used() {
  float* spare = nullptr;
  if (!cured) cudaMalloc(&spare, kSmall);  // at: never_used
  work();
  cudaFree(spare);
}

void allocated_early() {
  float* result = nullptr;
  if (!cured) cudaMalloc(&result, kSmall);  // at: allocated_early
  work();
  if (cured) cudaMalloc(&result, kSmall);
  cudaMemset(result, 0, kSmall);
  cudaFree(result);
}

void freed_late() {
  float* input = nullptr;
  cudaMalloc(&input, kSmall);  // at: freed_late
  add<<<1, 1>>>(input, input);
  if (cured) cudaFree(input);
  work();
  if (!cured) cudaFree(input);
}

void idle_across_peak() {
  std::vector<char> host(kSmall);
  float* state = nullptr;
  cudaMalloc(&state, kSmall);  // at: idle_across_peak
  for (int step = 0; step < 3; ++step) {
    use(state);
    if (cured) cudaMemcpy(host.data(), state, kSmall, cudaMemcpyDeviceToHost);
    if (cured) cudaFree(state);
    work();
    if (cured) cudaMalloc(&state, kSmall);
    if (cured) cudaMemcpy(state, host.data(), kSmall, cudaMemcpyHostToDevice);
  }
  use(state);
  cudaFree(state);
}

void allocated_every_step() {
  std::vector<float*> all;
  float* frame = nullptr;
  for (int step = 0; step < 5; ++step) {
    if (!cured || step == 0) cudaMalloc(&frame, kSmall);  // at: allocated_every_step
    if (!cured || step == 0) all.push_back(frame);
    use(frame);
  }
  for (float* one : all) cudaFree(one);
}

// Freeing the small one lowers the first peak by its size, but the second is nearly as high.
void second_peak() {
  freed_late();
  float* other = nullptr;
  cudaMalloc(&other, kLarge + kSmall - 5 * kMiB);
  use(other);
  cudaFree(other);
}

void stored_pointer() {
  float* hidden = nullptr;
  float** table = nullptr;
  cudaMalloc(&hidden, kSmall);
  cudaMalloc(&table, sizeof hidden);
  cudaMemcpy(table, &hidden, sizeof hidden, cudaMemcpyHostToDevice);
  work();
  follow<<<1, 1>>>(table);
}

void texture() {
  cudaResourceDesc resource{cudaResourceTypeLinear};
  cudaMalloc(&resource.res.linear.devPtr, kSmall);
  resource.res.linear.desc = cudaCreateChannelDesc<float>();
  resource.res.linear.sizeInBytes = kSmall;
  const cudaTextureDesc description{};
  cudaTextureObject_t object = 0;
  cudaCreateTextureObject(&object, &resource, &description, nullptr);
  float* result = nullptr;
  cudaMalloc(&result, kLarge);
  sample<<<1, 1>>>(object, result);
}

// With no lines, an array and a buffer of one function have one site.
void array() {
  float* buffer = nullptr;
  cudaArray_t image = nullptr;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaMalloc(&buffer, kSmall);
  cudaMallocArray(&image, &format, 2048, 2048);
  cudaMemcpy2DToArray(image, 0, 0, buffer, 8192, 8192, 2048, cudaMemcpyDeviceToDevice);
  cudaFreeArray(image);
  cudaFree(buffer);
}

void graph() {
  float* first = nullptr;
  cudaMalloc(&first, kSmall);
  cudaStream_t stream = nullptr;
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  add<<<1, 1, 0, stream>>>(first, first);
  cudaStreamEndCapture(stream, &captured);
  cudaGraphInstantiate(&executable, captured);
  work();
  cudaGraphLaunch(executable, stream);
}

// On a card of 16 GB it needs two changes.
void too_large() {
  float *first = nullptr, *second = nullptr, *third = nullptr;
  if (cudaMalloc(&first, 7000 * kMiB) != cudaSuccess) exit(1);
  use(first);
  if (cudaMalloc(&second, 6000 * kMiB + 5) != cudaSuccess) exit(1);
  if (cudaMalloc(&third, 10000 * kMiB) != cudaSuccess) exit(1);
  use(third);
}

}  // namespace

int main(int count, char** arguments) {
  const std::string pattern = arguments[1];
  cured = count > 2 && arguments[2] == std::string("cured");
  // So many bytes of the card are taken first, which makes it a smaller one.
  float* ballast = nullptr;
  if (count > 2 && !cured) cudaMalloc(&ballast, std::stoull(arguments[2]));
#define PATTERN(name) \
  if (pattern == #name) name()
  PATTERN(never_used);
  PATTERN(allocated_early);
  PATTERN(freed_late);
  PATTERN(idle_across_peak);
  PATTERN(allocated_every_step);
  PATTERN(second_peak);
  PATTERN(stored_pointer);
  PATTERN(texture);
  PATTERN(array);
  PATTERN(graph);
  PATTERN(too_large);
  return cudaDeviceSynchronize() != cudaSuccess || cudaGetLastError() != cudaSuccess;
}
