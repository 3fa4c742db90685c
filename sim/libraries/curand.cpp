// cuRAND's generators on the device. One on the host needs no GPU, so it stays NVIDIA's, and gives
// real numbers.
#include <dlfcn.h>

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "sim/libraries/guesses.h"

namespace sim::libraries {
namespace {

int curand(auto body) {
  switch (attempt(body)) {
    case Outcome::success: return 0;
    case Outcome::bad_handle: return 101;
    case Outcome::out_of_memory: return 102;
    case Outcome::unsupported: return 103;
    case Outcome::bad_argument: return 104;
    case Outcome::bad_size: return 105;
    default: return 201;
  }
}

enum GeneratorType : int {
  pseudo_default = 100,
  xorwow = 101,
  mrg32k3a = 121,
  mtgp32 = 141,
  mt19937 = 142,
  philox = 161,
  quasi_default = 200,
  sobol32 = 201,
  scrambled_sobol32 = 202,
  sobol64 = 203,
  scrambled_sobol64 = 204,
};

// The subsequences that the manual's orderings interleave, times the size of a state in
// curand_kernel.h. A Sobol generator has direction vectors for 20,000 dimensions.
size_t state_bytes(GeneratorType type) {
  switch (type) {
    case pseudo_default:
    case xorwow: return 4096UL * 48;
    case mrg32k3a: return 81'920UL * 48;
    case mtgp32: return 192UL * 4112;
    case mt19937: return 8192UL * 624 * 4;
    case philox: return 65'536UL * 64;
    case quasi_default:
    case sobol32:
    case scrambled_sobol32: return 20'000UL * 32 * 4;
    case sobol64:
    case scrambled_sobol64: return 20'000UL * 64 * 8;
  }
  fail(Outcome::unsupported);
}

struct Generator {
  void generate(const char* function) {
    use_device();
    if (!state) {
      add_caveat("The state of a cuRAND generator was guessed.");
      state.emplace(std::max<size_t>(guessed_bytes(Assumed::curand_state, state_size), 1));
    }
    launch(function, stream);
  }

  size_t state_size = 0;
  bool is_quasirandom = false;
  std::optional<DeviceBuffer> state;
  CUstream stream = nullptr;
};

struct Generators {
  std::mutex mutex;
  std::map<const void*, std::unique_ptr<Generator>> by_handle;
};

// Never destroyed, since programs destroy generators from their exit handlers.
Generators& generators() {
  static auto* all = new Generators;
  return *all;
}

// dlsym would be led back to the stand-in.
void* nvidias_curand(const char* function) {
  const char* name = "libcurand.so.10";
  void* library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  return library ? dlvsym(library, function, name) : nullptr;
}

// Runs `body` on a generator of ours, and gives NVIDIA's library the call for any other.
template <class... Arguments>
int with_generator(const char* function, auto body, void* handle, Arguments... arguments) {
  {
    const std::lock_guard lock(generators().mutex);
    const auto found = generators().by_handle.find(handle);
    if (found != generators().by_handle.end()) return curand([&] { body(*found->second); });
  }
  auto* theirs = reinterpret_cast<int (*)(void*, Arguments...)>(nvidias_curand(function));
  return handle && theirs ? theirs(handle, arguments...)
                          : curand([] { fail(Outcome::bad_handle); });
}

int accept_setting(const char* function, void* handle, auto value) {
  return with_generator(function, [](Generator&) {}, handle, value);
}

int generate(const char* function, void* handle, auto... arguments) {
  return with_generator(
      function, [&](Generator& generator) { generator.generate(function); }, handle, arguments...);
}

// A pseudorandom generator makes normal numbers in pairs.
template <class Real>
int generate_normal(const char* function, void* handle, Real* to, size_t count, Real mean,
                    Real deviation) {
  const auto body = [&](Generator& generator) {
    if (!generator.is_quasirandom && count % 2 != 0) fail(Outcome::bad_size);
    generator.generate(function);
  };
  return with_generator(function, body, handle, to, count, mean, deviation);
}

}  // namespace

extern "C" {

int curandCreateGenerator(void** handle, GeneratorType type) {
  return curand([&] {
    auto generator = std::make_unique<Generator>();
    generator->state_size = state_bytes(type);
    generator->is_quasirandom = type >= quasi_default;
    deref(handle) = generator.get();
    const std::lock_guard lock(generators().mutex);
    generators().by_handle[*handle] = std::move(generator);
  });
}

int curandDestroyGenerator(void* handle) {
  return with_generator(
      __func__, [&](Generator&) { generators().by_handle.erase(handle); }, handle);
}

int curandSetStream(void* handle, CUstream stream) {
  return with_generator(
      __func__, [&](Generator& generator) { generator.stream = stream; }, handle, stream);
}

#define SETS(name, Value) \
  int curandSet##name(void* handle, Value value) { return accept_setting(__func__, handle, value); }
SETS(PseudoRandomGeneratorSeed, unsigned long long)
SETS(GeneratorOffset, unsigned long long)
SETS(GeneratorOrdering, int)
SETS(QuasiRandomGeneratorDimensions, unsigned)

#define GENERATES(name) \
  int name(void* handle, void* to, size_t count) { return generate(__func__, handle, to, count); }
GENERATES(curandGenerate)
GENERATES(curandGenerateLongLong)
GENERATES(curandGenerateUniform)
GENERATES(curandGenerateUniformDouble)

#define GENERATES_NORMAL(name, Real)                                                          \
  int name(void* handle, void* to, size_t count, Real mean, Real deviation) {                 \
    return generate_normal(__func__, handle, static_cast<Real*>(to), count, mean, deviation); \
  }
GENERATES_NORMAL(curandGenerateNormal, float)
GENERATES_NORMAL(curandGenerateNormalDouble, double)
GENERATES_NORMAL(curandGenerateLogNormal, float)
GENERATES_NORMAL(curandGenerateLogNormalDouble, double)

int curandGenerateSeeds(void* handle) { return generate(__func__, handle); }

int curandGeneratePoisson(void* handle, void* to, size_t count, double lambda) {
  return generate(__func__, handle, to, count, lambda);
}

int curandGeneratePoissonMethod(void* handle, void* to, size_t count, double lambda, int method) {
  return generate(__func__, handle, to, count, lambda, method);
}

int curandGenerateBinomial(void* handle, void* to, size_t count, unsigned trials, double p) {
  return generate(__func__, handle, to, count, trials, p);
}

int curandGenerateBinomialMethod(void* handle, void* to, size_t count, unsigned trials, double p,
                                 int method) {
  return generate(__func__, handle, to, count, trials, p, method);
}

// Only kernels read a distribution's table.
int curandCreatePoissonDistribution(double lambda, void** distribution) {
  return curand([&] {
    require(lambda > 0 && lambda <= 400'000);
    add_caveat("cuRAND's table for a Poisson distribution was assumed to take no memory.");
    require(give_token(distribution) == Outcome::success);
  });
}

int curandDestroyDistribution(void*) { return 0; }

}  // extern "C"
}  // namespace sim::libraries
