#include "analyzer/report/frames.h"

#include <algorithm>
#include <unordered_map>

#include "gpumem/format/frameworks.h"

namespace gpumem::report {
namespace {

bool is_plumbing(const Frame& frame) {
  const std::string library = frame.library.value_or("");
  if (library.starts_with("libc.so") || library.starts_with("libstdc++.so") ||
      library.starts_with("ld-linux") || library.starts_with("librmm") ||
      library.starts_with("libggml") || library.starts_with("libkokkos"))
    return true;
  const std::string name = short_name(frame.function);
  for (const char* start : {"std::", "__gnu_cxx::", "thrust::", "cub::", "cuda::", "__device_stub_",
                            "rmm::", "Kokkos::"}) {
    if (name.starts_with(start)) return true;
  }
  const std::string file = frame.file.value_or("");
  for (const char* folder :
       {"/include/c++/", "/include/cccl/", "/include/thrust/", "/include/cub/"}) {
    if (file.find(folder) != std::string::npos) return true;
  }
  return name == "_start";
}

bool is_python(const Frame& frame) { return frame.language.has_value(); }

// A package's, the standard library's, or code that one of them generated.
bool is_installed(const Frame& frame) {
  const std::string file = frame.file.value_or("");
  for (const char* mark :
       {"/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3", "<frozen ",
        "<eval_with_key>", "/torchinductor", "/gpumem_simulated_", "/gpumem/_"}) {
    if (file.find(mark) != std::string::npos) return true;
  }
  return is_compiled_function(frame);
}

bool is_in_framework(const Frame& frame) {
  const std::string library = frame.library.value_or("");
  return library.starts_with("libtorch") || library.starts_with("libc10") ||
         library.starts_with("libtensorflow") || library.starts_with("_pywrap") ||
         library.starts_with("libffi") || library.starts_with("_ctypes.") ||
         library.starts_with("_asyncio.");
}

enum class Owner : uint8_t { other, program, program_unless_beside_python };

// Beside Python, native code is the user's own only if it was built with its lines.
Owner owner_of(const Frame& frame) {
  if (is_python(frame)) return is_installed(frame) ? Owner::other : Owner::program;
  if (is_in_framework(frame) || is_plumbing(frame)) return Owner::other;
  return frame.file ? Owner::program : Owner::program_unless_beside_python;
}

auto is_own_in(const Stack& stack) {
  return [has_python = std::ranges::any_of(stack, is_python)](const KeptFrame& frame) {
    const Owner owner = remembered<owner_of>(frame);
    return owner == Owner::program || (owner != Owner::other && !has_python);
  };
}

Stack own_frames(const Stack& stack) { return stack.those(is_own_in(stack)); }

// For a stack that is all a framework's, such as that of PyTorch's backward pass.
Stack frameworks_frames(const Stack& stack) {
  Stack frames = stack.those(is_python);
  if (!frames.empty() || std::ranges::none_of(stack, is_in_framework)) return frames;
  for (const char* start : {"torch::autograd::generated::", "torch::autograd::AccumulateGrad",
                            "torch::autograd::InputBuffer", "at::native::"}) {
    const auto found = std::find_if(stack.rbegin(), stack.rend(), [&](const KeptFrame& frame) {
      return remembered<function_name>(frame).starts_with(start);
    });
    if (found != stack.rend()) return {*found};
  }
  // TensorFlow's operators.
  auto found = std::ranges::find_if(stack, [](const KeptFrame& frame) {
    return remembered<function_name>(frame).ends_with("::Compute");
  });
  // Or else whatever asked the allocator.
  if (found == stack.end()) {
    found = std::ranges::find_if(stack, [](const Frame& frame) {
      return !frame.is_nameless() && !frame.library.value_or("").starts_with("libc10");
    });
  }
  return found != stack.end() ? Stack{*found} : frames;
}

}  // namespace

std::string short_name(std::string_view function) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  constexpr std::string_view kOperator = "operator";
  std::string name;
  int depth = 0;
  bool past_parameters = false;
  for (std::string_view rest = function; !rest.empty();) {
    size_t length = 1;
    if (rest.starts_with(kAnonymous)) {
      length = kAnonymous.size();
    } else if (depth == 0 && rest.starts_with(kOperator) && (name.empty() || name.back() == ':')) {
      // Its symbol, or the type that it converts to, is part of its name.
      length = std::min(rest.find('(', kOperator.size() + 1), rest.size());
      name += rest.substr(0, length);
    } else if (rest[0] == '<' || rest[0] == '(' || rest[0] == '[') {
      past_parameters |= depth++ == 0 && rest[0] == '(';
    } else if (rest[0] == '>' || rest[0] == ')' || rest[0] == ']') {
      depth = std::max(depth - 1, 0);
    } else if (depth == 0 && rest[0] == ' ') {
      // A return type comes before the name, and qualifiers after the parameters.
      if (!past_parameters) name.clear();
      if (past_parameters) length = std::min(rest.find(':'), rest.size());
    } else if (depth == 0) {
      name += rest[0];
    }
    rest.remove_prefix(length);
  }
  return name.empty() ? std::string(function) : name;
}

Stack telling_frames(const Stack& stack) {
  Stack frames;
  for (const KeptFrame& frame : own_frames(stack)) {
    // In a stripped library, the name to show is that of the function by which it was entered.
    if (!frames.empty() && frames.back().is_nameless() && frames.back().library == frame.library) {
      if (frame.is_nameless()) continue;
      frames.pop_back();
      frames.append(frame);
      continue;
    }
    frames.append(frame);
    if (frame.function == "main" && !is_python(frame)) break;
  }
  if (frames.empty()) frames = frameworks_frames(stack);
  return frames.empty() ? stack : frames;
}

bool is_compiled_function(const Frame& frame) { return frame.file == format::kCompiledByXla; }

bool is_programs_python(const Frame& frame) { return is_python(frame) && !is_installed(frame); }

bool has_own_frames(const Stack& stack) { return std::ranges::any_of(stack, is_own_in(stack)); }

std::optional<std::string> framework_function(const Stack& stack) {
  // These are PyTorch's modes, which only pass a call on.
  const auto first = std::ranges::find_if(stack, [](const Frame& frame) {
    return is_python(frame) && frame.function.find("__torch_") == std::string::npos;
  });
  if (first == stack.end()) return std::nullopt;
  constexpr std::string_view kNode = "torch::autograd::generated::";
  for (auto frame = std::make_reverse_iterator(first); frame != stack.rend(); ++frame) {
    const std::string& name = frame->function;
    if (name.starts_with(kNode) && name.find("::apply(") != name.npos && has_own_frames(stack))
      return name.substr(kNode.size(), name.find("::apply(") - kNode.size());
  }
  if (!is_installed(*first)) return std::nullopt;
  const Stack own = own_frames(stack);
  return !own.empty() && is_python(own[0]) ? std::optional(first->function) : std::nullopt;
}

Sites folded(const Sites& sites) {
  Sites all;
  using Key = std::tuple<Stack, std::optional<std::string>, std::optional<std::string>>;
  const auto hash = [](const Key& key) {
    return Stack::Hash()(std::get<0>(key)) ^
           std::hash<std::optional<std::string>>()(std::get<2>(key));
  };
  std::unordered_map<Key, size_t, decltype(hash)> numbers(sites.size());
  for (const Site& site : sites) {
    const auto [entry, is_new] = numbers.try_emplace(
        {telling_frames(site.stack), framework_function(site.stack), site.scope}, all.size());
    if (is_new || !site.count || !all[entry->second].count) {
      all.push_back(site);
      continue;
    }
    Site& first = all[entry->second];
    first.bytes += site.bytes;
    first.count = first.count.value_or(0) + *site.count;
  }
  std::ranges::stable_sort(all, std::greater(), &Site::bytes);
  return all;
}

}  // namespace gpumem::report
