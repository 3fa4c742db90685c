#include "shim/layers/torch_library.h"

#include <dlfcn.h>

#include "shim/base/guest.h"
#include "shim/loader/foreign.h"

namespace gpumem::shim {
namespace {

constexpr unsigned long kOldestMinor = 8;
constexpr unsigned long kNewestMinor = 16;

// In at::RecordFunction.
constexpr ptrdiff_t kNodeNumber = 200;
constexpr ptrdiff_t kArguments = 208;
constexpr ptrdiff_t kResults = 280;
constexpr ptrdiff_t kNodeThread = 304;

// From version.py in the package that the library is part of; empty if there is none.
Text version_beside(const void* function) {
  Dl_info library{};
  Vec<char> bytes;
  if (dladdr(function, &library) == 0) return {};
  const auto folder = static_cast<int>(basename(library.dli_fname) - library.dli_fname);
  const Text path = Text::format("%.*s../version.py", folder, library.dli_fname);
  if (!read_file(path.c_str(), bytes, 4096)) return {};
  constexpr std::string_view kStart = "__version__ = '";
  std::string_view text = view(bytes);
  if (text.find(kStart) == text.npos) return {};
  text.remove_prefix(text.find(kStart) + kStart.size());
  return Text({text.data(), std::min(text.size(), text.find('\''))});
}

}  // namespace

struct TorchLibrary::Callback {
  Context (*start)(const TorchCall*);
  void (*end)(const TorchCall*);
  double share_sampled = 1;
  bool subjects[10] = {};
  bool needs_inputs = false;
  bool needs_results = false;
  bool needs_ids = false;
};

Text TorchLibrary::open() {
  void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  const auto bind = [&](auto& function, const char* name) {
    return bind_symbol(function, name, library);
  };
  const bool bound =
      library != nullptr &&
      bind(add_callback_, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE") &&
      bind(enable_, "_ZN2at16reenableCallbackEm") && bind(disable_, "_ZN2at15disableCallbackEm") &&
      bind(name_, "_ZNK2at14RecordFunction4nameEv") &&
      bind(thread_id_, "_ZN2at14RecordFunction15currentThreadIdEv") &&
      bind(next_node_number_, "_ZN2at15sequence_number4peekEv") &&
      bind(grad_is_enabled_, "_ZN3c108GradMode10is_enabledEv");
  if (void* cuda = dlopen("libc10_cuda.so", RTLD_LAZY | RTLD_NOLOAD))
    bind_symbol(stream_, "_ZN3c104cuda20getCurrentCUDAStreamEa", cuda);
  dlerror();
  if (!bound) return Text("its PyTorch lacks the functions that gpumem needs for them");
  const Text version = version_beside(reinterpret_cast<const void*>(name_));
  const unsigned long minor =
      version.view().starts_with("2.") ? std::strtoul(version.c_str() + 2, nullptr, 10) : 0;
  if (minor >= kOldestMinor && minor <= kNewestMinor) return {};
  return Text::format("it runs PyTorch %s, and gpumem knows 2.%lu to 2.%lu",
                      version.empty() ? "of an unknown version" : version.c_str(), kOldestMinor,
                      kNewestMinor);
}

uint64_t TorchLibrary::add_callback(Subject subject, Context (*start)(const TorchCall*),
                                    void (*end)(const TorchCall*), bool with_arguments) const {
  Callback callback{start, end};
  callback.subjects[static_cast<size_t>(subject)] = true;
  callback.needs_inputs = with_arguments;
  callback.needs_results = subject == Subject::operators;
  return add_callback_(callback);
}

TorchLibrary::Node TorchLibrary::node_of(const TorchCall* call) {
  return {field<uint64_t>(call, kNodeThread), field<int64_t>(call, kNodeNumber)};
}

bool TorchLibrary::is_as_expected(const TorchCall* call, Node next) {
  const auto first = field<uint64_t>(call, kResults);
  const auto end = field<uint64_t>(call, kResults + 8);
  const int64_t number = node_of(call).number;
  return first <= end && end <= field<uint64_t>(call, kResults + 16) &&
         (end - first) % TorchValues::kValueSize == 0 && number >= -1 && number <= next.number;
}

TorchValues TorchLibrary::arguments_of(const TorchCall* call) {
  const auto* first = field<const char*>(call, kArguments);
  return {first, first + field<size_t>(call, kArguments + 8) * TorchValues::kValueSize};
}

TorchValues TorchLibrary::results_of(const TorchCall* call) {
  return {field<const char*>(call, kResults), field<const char*>(call, kResults + 8)};
}

}  // namespace gpumem::shim
