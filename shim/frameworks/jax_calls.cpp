#include "shim/frameworks/jax_calls.h"

#include "gpumem/format/scope_words.h"
#include "shim/base/guest.h"
#include "shim/frameworks/jax_pjrt.h"
#include "shim/process/caller.h"
#include "shim/process/scope_calls.h"

namespace gpumem::shim {
namespace {

using pjrt::Header;

struct Execution {
  Header header;
  void* executable;
  const void* options;
  const void* const* const* arguments;  // by device
  size_t devices;
  size_t argument_count;
  const void* const* const* results;
};
struct Unloading {
  Header header{sizeof(Unloading)};
  void* loaded;
  void* executable = nullptr;
};
struct Naming {
  Header header{sizeof(Naming)};
  void* executable;
  const char* name = nullptr;
  size_t size = 0;
};
struct Counting {
  Header header{sizeof(Counting)};
  void* executable;
  size_t results = 0;
};
// A plugin refuses a structure that is smaller than the one that it was built with.
struct Sizes {
  Header header{sizeof(Sizes)};
  void* executable;
  uint64_t code = 0, arguments = 0, results = 0, donated = 0, temporaries = 0, later[32] = {};
};

struct Stacks {
  format::StackId results;
  format::StackId temporaries;
};

// One compilation of a function.
struct Function {
  Text name;  // XLA's, such as jit_train_step
  Text name_of_temporaries;
  size_t results = 0;
  std::optional<uint64_t> result_bytes;  // that a call allocates on each device
  uint64_t temporary_bytes = 0;
  // Under the lock.
  bool is_step = false;
  FlatMap<Stacks> stacks_by_caller;
};

// One that is in progress. XLA does a part of it on threads of its own when it compiles, and when
// it runs on several devices.
struct Call {
  bool has_workers;
  Origin origin = {};
  format::StackId temporaries = format::StackId::none;
  std::optional<uint64_t> result_bytes = {};
  uint64_t temporary_bytes = 0;
  uint64_t results_made[format::kMaxDevices] = {};
  Call* next = nullptr;
};

// Under the lock, and never destroyed.
struct Books {
  FlatMap<Function*> functions;      // by loaded executable
  FlatMap<const Function*> results;  // by buffer, of functions that may turn out to be steps
  Call* calls_with_workers = nullptr;
  Vec<PythonFrame> frames;
};
Books* books_of_process = nullptr;
constinit thread_local Call* own_call = nullptr;

constexpr ScopeOwner kOwner{ScopeOwner::Api::scope, 1};

template <class Work>
void with_books(Process& process, Work work) {
  with_lock(process, [&](Process&) {
    if (books_of_process == nullptr) books_of_process = create<Books>();
    if (books_of_process != nullptr) work(*books_of_process);
  });
}

Origin own_origin() {
  Origin origin;
  with_caller([&](Process& process) { origin = process.ledger.origin(); });
  return origin;
}

void describe(void* loaded, const Settings& settings, Function& function) {
  Unloading unloading{.loaded = loaded};
  if (!pjrt::call(pjrt::kGetExecutable, unloading)) return;
  Naming naming{.executable = unloading.executable};
  if (pjrt::call(pjrt::kExecutableName, naming)) function.name = Text({naming.name, naming.size});
  function.name_of_temporaries = Text::format("temporaries of %s", function.name.c_str());
  Counting counting{.executable = unloading.executable};
  if (pjrt::call(pjrt::kNumOutputs, counting)) function.results = counting.results;
  Sizes sizes{.executable = unloading.executable};
  if (pjrt::call(pjrt::kCompiledMemoryStats, sizes) && (sizes.results > 0 || function.results == 0))
    function.result_bytes = sizes.results - std::min(sizes.results, sizes.donated);
  function.temporary_bytes = sizes.temporaries;
  pjrt::OfObject done{.object = unloading.executable};
  pjrt::call(pjrt::kExecutableDestroy, done);

  const std::string_view name = function.name.view();
  function.is_step = !name.empty() && (settings.step_scope.view().ends_with(name) ||
                                       (format::has_word(name, {"step", "iter", "iteration"}) &&
                                        !format::is_named_like_a_chore(name)));
}

void destroy(Function* function) {
  if (function != nullptr) function->~Function();
  std::free(function);
}

// Null without memory.
Function* function_of(Process& process, void* loaded) {
  Function* function = nullptr;
  with_books(process, [&](Books& books) {
    if (Function* const* known = books.functions.find(key_of(loaded))) function = *known;
  });
  if (function != nullptr) return function;
  Function* fresh = create<Function>();
  if (fresh == nullptr) return nullptr;
  describe(loaded, *process.settings, *fresh);
  with_books(process, [&](Books& books) {
    const auto [entry, is_new] = books.functions.emplace(key_of(loaded));
    if (is_new) *entry = std::exchange(fresh, nullptr);
    if (entry != nullptr) function = *entry;
  });
  destroy(fresh);
  return function;
}

// A function that is given back what it returned carries the program's state. It takes two arrays,
// which leaves out JAX's own operators, as in `total += x`, and a key that is passed along.
constexpr size_t kFewestCarried = 2;

bool carries_state(const Books& books, const Function& function, const Execution& execution) {
  if (function.results < kFewestCarried || execution.argument_count < kFewestCarried) return false;
  const auto is_own = [&](const void* buffer) {
    const Function* const* maker = books.results.find(key_of(buffer));
    return maker != nullptr && *maker == &function;
  };
  const std::span arguments(execution.arguments[0], execution.argument_count);
  return static_cast<size_t>(std::ranges::count_if(arguments, is_own)) >= kFewestCarried;
}

bool may_become_step(const Function& function) {
  return !function.is_step && function.results >= kFewestCarried &&
         !format::is_named_like_a_chore(function.name.view());
}

// The function is a frame within its caller's.
void name_blocks(Process& process, Function& function, Call& call) {
  const format::StackId caller = call.origin.caller.stack;
  if (caller == format::StackId::none || function.name.empty()) return;
  const auto [stacks, is_new] = function.stacks_by_caller.emplace(static_cast<uint32_t>(caller));
  if (stacks == nullptr) return;
  if (is_new) {
    const auto within = [&](const Text& name) {
      return process.stacks.add_callee(caller, name.view(), format::kCompiledByXla);
    };
    *stacks = {within(function.name), within(function.name_of_temporaries)};
  }
  call.origin.caller.stack = stacks->results;
  call.temporaries = stacks->temporaries;
  call.result_bytes = function.result_bytes;
  call.temporary_bytes = function.temporary_bytes;
}

void* make_call(Process& process, Call& call, pjrt::Slot slot, void* arguments) {
  if (call.has_workers)
    with_books(process,
               [&](Books& all) { call.next = std::exchange(all.calls_with_workers, &call); });
  Call* outer = std::exchange(own_call, &call);
  void* error = pjrt::forward(slot, arguments);
  own_call = outer;
  if (!call.has_workers) return error;
  with_books(process, [&](Books& books) {
    Call** link = &books.calls_with_workers;
    while (*link != nullptr && *link != &call) link = &(*link)->next;
    if (*link != nullptr) *link = call.next;
  });
  return error;
}

// A worker does not tell whose work it does, so with two such calls at once it keeps its own stack.
Call* call_of_worker(Books& books, const CPython* python) {
  Call* call = books.calls_with_workers;
  if (call == nullptr || call->next != nullptr || python == nullptr) return nullptr;
  python->walk(books.frames);
  return books.frames.empty() && *python->obstacle() == '\0' ? call : nullptr;
}

// XLA allocates a call's results, then one block for all its temporaries, and then whatever a
// library asks for while it runs. In 0.12 the temporaries of collectives come first, aligned to a
// large page.
Origin origin_within(Call& call, format::Account device, uint64_t size, uint64_t alignment) {
  constexpr uint64_t kLargePage = 2 << 20;
  Origin origin = call.origin;
  if (!call.result_bytes) return origin;
  uint64_t& made = call.results_made[device];
  const bool is_collectives = alignment >= kLargePage && made == 0 && size <= call.temporary_bytes;
  if (is_collectives || made + size > *call.result_bytes) {
    origin.caller.stack = call.temporaries;
  } else {
    made += size;
  }
  return origin;
}

}  // namespace

void* compile_for_jax(Process& process, void* arguments) {
  Call call{.has_workers = true, .origin = own_origin()};
  return make_call(process, call, pjrt::kCompile, arguments);
}

void* execute_for_jax(Process& process, void* arguments) {
  const auto& execution = *static_cast<const Execution*>(arguments);
  Function* function = execution.devices > 0 ? function_of(process, execution.executable) : nullptr;
  if (function == nullptr) return pjrt::forward(pjrt::kExecute, arguments);
  bool is_step = false;
  with_books(process, [&](const Books& books) {
    is_step = function->is_step = function->is_step || carries_state(books, *function, execution);
  });
  if (is_step) open_scope(kOwner, function->name.view());

  Call call{.has_workers = execution.devices > 1};
  with_caller([&](Process&) {
    call.origin = process.ledger.origin();
    name_blocks(process, *function, call);
  });
  void* error = make_call(process, call, pjrt::kExecute, arguments);

  if (is_step) {
    close_scope(kOwner);
  } else if (error == nullptr && function->results >= kFewestCarried) {
    with_books(process, [&](Books& books) {
      if (!may_become_step(*function)) return;
      for (const void* buffer : std::span(execution.results[0], function->results))
        books.results.set(key_of(buffer), function);
    });
  }
  return error;
}

void forget_jax_executable(Process& process, const void* executable) {
  with_books(process, [&](Books& books) {
    Function* const* known = books.functions.find(key_of(executable));
    if (known == nullptr) return;
    Function* function = *known;
    books.functions.erase(known);
    books.results.erase_if([&](uint64_t, const Function* maker) { return maker == function; });
    destroy(function);
  });
}

void forget_jax_buffer(Process& process, const void* buffer) {
  with_books(process, [&](Books& books) { books.results.erase(key_of(buffer)); });
}

OutsideJaxCall::OutsideJaxCall() : call_(std::exchange(own_call, nullptr)) {}

OutsideJaxCall::~OutsideJaxCall() { own_call = static_cast<Call*>(call_); }

Origin origin_of_jax_block(Process& process, format::Account device, uint64_t size,
                           uint64_t alignment) {
  const CPython* python = holding_lock ? nullptr : CPython::find();
  std::optional<Origin> origin;
  with_books(process, [&](Books& books) {
    if (Call* call = own_call != nullptr ? own_call : call_of_worker(books, python))
      origin = origin_within(*call, device, size, alignment);
  });
  return origin ? *origin : own_origin();
}

}  // namespace gpumem::shim
