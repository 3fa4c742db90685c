#include "shim/frameworks/helper.h"

#include <dlfcn.h>
#include <sys/syscall.h>

#include "shim/base/guest.h"
#include "shim/loader/foreign.h"

namespace gpumem::shim {

extern const char kHelperSource[];
extern const char kKvCachesSource[];
extern const char kVariablesSource[];
extern const char kCompiledSource[];

namespace {

using Object = void*;

// Of Python's stable interface.
struct Interpreter {
  int (*add_pending_call)(int (*)(void*), void*);
  Object (*modules)();
  Object (*builtins)();
  Object (*compile)(const char*, const char*, int);
  Object (*evaluate)(Object, Object, Object);
  Object (*build)(const char*, ...);
  Object (*item)(Object, const char*);
  Object (*attribute)(Object, const char*);
  Object (*call)(Object, const char*, ...);
  void (*release)(Object);
  void (*clear_error)();
  void (*take_error)(Object*, Object*, Object*);
  void (*restore_error)(Object, Object, Object);
  long (*to_long)(Object);
  int (*take_gil)();
  void (*release_gil)(int);
  Object none;
};
constinit Interpreter py{};
constinit std::atomic<uint32_t> tasks_asked = 0;
constinit std::atomic<bool> trains_on_main_thread = true;
constinit thread_local bool collects_cycles = false;

// These are called from Python.
uint32_t give_name(const char* object, const char* name) {
  format::LayerId layer{};
  if (Process* process = existing_process()) {
    with_lock(*process, [&](Process&) {
      layer = process->layers.give_name({object, CPython::type_of(object)}, name);
    });
  }
  return static_cast<uint32_t>(layer);
}

void forget(const char* object, Object /*reference*/) {
  if (Process* process = existing_process())
    with_lock(*process, [&](Process&) { process->layers.forget(object); });
}

// Pairs of a c10::TensorImpl and a layer. A block that several share goes to the first.
void label(const uint64_t* words, size_t count, uint32_t type) {
  FlatMap<bool> seen;
  with_process([&](Process& process) {
    for (size_t index = 0; index + 1 < count; index += 2) {
      const uint64_t block = TorchTensor(reinterpret_cast<const void*>(words[index])).block();
      if (block == 0 || !seen.emplace(block).second) continue;
      process.ledger.label_block(block, static_cast<format::MemoryType>(type),
                                 static_cast<format::LayerId>(words[index + 1]));
    }
  });
}

void note_cache(const KvCache::Tensor* tensors, size_t words, uint32_t is_whole, uint32_t model) {
  with_process([&](Process& process) {
    process.kv_cache.note_tensors({tensors, words * sizeof(uint64_t) / sizeof *tensors},
                                  is_whole != 0, static_cast<format::LayerId>(model));
  });
}

void begin_look(uint32_t reach, uint32_t evaluates) {
  with_process(
      [&](Process& process) { process.uses.note(format::EventType::look, reach, evaluates); });
}

void note_held(const void* object, const char* texts, size_t size, uint32_t marks) {
  constexpr uint32_t kHasGraph = 4;
  const TorchTensor tensor(object);
  if (tensor.block() == 0) return;
  const std::optional<TorchTensor::Shape> shape = tensor.shape();
  with_process([&](Process& process) {
    const format::VariableId variable = process.uses.number(
        format::record::Variable{{texts, size}, static_cast<uint8_t>(marks & ~kHasGraph)});
    process.uses.note(format::EventType::held, variable,
                      2 * (shape ? shape->bytes : 0) + ((marks & kHasGraph) != 0 ? 1 : 0),
                      tensor.block());
  });
}

// `phase` is "start" or "stop".
void note_collection(const wchar_t* phase, Object /*details*/) {
  collects_cycles = phase[2] == L'a';
}

void note_compiled_line(const char* file, uint32_t line, const char* name, const char* type) {
  with_process([&](Process& process) {
    if (process.recorder.has_room_for_names())
      process.recorder.append(format::record::CompiledLine{file, line, name, type});
  });
}

void tell(const char* subject, const char* text) {
  with_process([&](Process& process) {
    const std::string_view about = subject;
    if (about == "optimizer") process.phases.expect_optimizer();
    if (about == "dtype") process.recorder.append(format::record::DataType{text});
    if (about == "trouble") process.recorder.finding(FindingKind::layers_incomplete, text);
  });
}

struct PythonError {
  Object parts[3] = {};

  // Each gives whether there is one.
  bool take() {
    py.take_error(&parts[0], &parts[1], &parts[2]);
    return parts[0] != nullptr;
  }
  bool restore() const {
    py.restore_error(parts[0], parts[1], parts[2]);
    return parts[0] != nullptr;
  }
};
constinit PythonError interruption;

// Null where it did not load.
struct Helper {
  Object handle = nullptr;
  Object look = nullptr;
  Object name_lines = nullptr;
  Object ask = nullptr;  // only under --advise
};

// Gives its global names, or null.
Object load(const char* source, const char* name, Object given) {
  constexpr int kWholeFile = 257;
  Object names = given == nullptr ? nullptr
                                  : py.build("{s:O,s:s,s:O}", "__builtins__", py.builtins(),
                                             "__name__", "gpumem_helper", name, given);
  Object code = names != nullptr ? py.compile(source, "<gpumem>", kWholeFile) : nullptr;
  return code != nullptr && py.evaluate(code, names, names) != nullptr ? names : nullptr;
}

Helper load_helper() {
  Object names =
      load(kHelperSource, "FUNCTIONS",
           py.build("(KKKKKKKKK)", key_of(&give_name), key_of(&forget), key_of(&label),
                    key_of(&tell), key_of(&note_cache), key_of(&begin_look), key_of(&note_held),
                    key_of(&note_collection), key_of(&note_compiled_line)));
  Helper helper{names != nullptr ? py.item(names, "handle") : nullptr};
  const auto add = [&](Object& function, const char* source, const char* name) {
    Object own = load(source, "HELPER", names);
    function = own != nullptr ? py.item(own, name) : nullptr;
    return function != nullptr;
  };
  if (add(helper.look, kKvCachesSource, "look") &&
      add(helper.name_lines, kCompiledSource, "name_lines") &&
      (!existing_process()->settings->advises || add(helper.ask, kVariablesSource, "ask")))
    return helper;
  py.clear_error();
  tell("trouble",
       "gpumem's part in Python did not load, so its layers have no names or parameters");
  return {};
}

// What switches torch.compile's tracing of new frames, or null.
Object find_tracing_switch() {
  Object found = py.item(py.modules(), "torch");
  for (const char* name : {"_C", "_dynamo", "eval_frame", "set_eval_frame"})
    found = found != nullptr ? py.attribute(found, name) : nullptr;
  py.clear_error();
  return found;
}

// With the GIL. It lets through only an error that is the program's, such as KeyboardInterrupt.
Object call_helper(Object Helper::* function, uint32_t task, const void* words, uint64_t count) {
  static constinit std::optional<Helper> helper;
  static constinit Object set_tracing = nullptr;
  if (!helper) set_tracing = find_tracing_switch();
  Object tracing = set_tracing != nullptr ? py.call(set_tracing, "(O)", py.none) : nullptr;
  py.clear_error();
  if (!helper) {
    // Meanwhile another thread, or a pending call, may have loaded it and put it to use.
    const Helper loaded = load_helper();
    helper = helper.value_or(loaded);
  }
  Object callee = *helper.*function;
  Object result = callee != nullptr ? py.call(callee, "IKK", task, key_of(words), count) : nullptr;
  PythonError error;
  error.take();
  if (tracing != nullptr) py.release(py.call(set_tracing, "(O)", tracing));
  py.release(tracing);
  error.restore();
  return result;
}

int run_helper(void* asker) {
  Process* process = existing_process();
  // A forked child has its parent's pending calls.
  if (process != asker) return 0;
  const uint32_t tasks = tasks_asked.exchange(0);
  Vec<LayerTable::Module> unnamed;
  with_lock(*process, [&](Process&) {
    unnamed = std::move(process->layers.unnamed);
    if ((tasks & kLabelGradients) == 0) return;
    process->phases.end_backward();
    process->operator_pause.end();
  });
  py.release(call_helper(&Helper::handle, tasks, unnamed.data(), 2 * unnamed.size()));
  PythonError error;
  if (!error.take() && (tasks & kNameCompiledLines) != 0) {
    py.release(call_helper(&Helper::name_lines, 0, nullptr, 0));
    error.take();
  }
  return error.restore() ? -1 : 0;
}

uint32_t call_now(Object Helper::* function, uint32_t task, const void* words, uint64_t count) {
  if (!CPython::find()->is_running()) return 0;
  const KeepThreadState keep_thread_state;
  const int gil = py.take_gil();
  PythonError programs;
  programs.take();
  Object answer = call_helper(function, task, words, count);
  const long number = answer != nullptr ? py.to_long(answer) : 0;
  py.release(answer);
  // What a signal's handler raised meanwhile cannot pass through the operator.
  if (PythonError raised; raised.take()) {
    interruption = raised;
    py.add_pending_call([](void*) { return std::exchange(interruption, {}).restore() ? -1 : 0; },
                        nullptr);
  }
  programs.restore();
  py.release_gil(gil);
  return static_cast<uint32_t>(number);
}

}  // namespace

bool prepare_helper() {
  return bind_symbol(py.add_pending_call, "Py_AddPendingCall") &&
         bind_symbol(py.modules, "PyImport_GetModuleDict") &&
         bind_symbol(py.builtins, "PyEval_GetBuiltins") &&
         bind_symbol(py.compile, "Py_CompileString") &&
         bind_symbol(py.evaluate, "PyEval_EvalCode") && bind_symbol(py.build, "Py_BuildValue") &&
         bind_symbol(py.item, "PyDict_GetItemString") &&
         bind_symbol(py.attribute, "PyObject_GetAttrString") &&
         bind_symbol(py.call, "PyObject_CallFunction") && bind_symbol(py.release, "Py_DecRef") &&
         bind_symbol(py.clear_error, "PyErr_Clear") && bind_symbol(py.take_error, "PyErr_Fetch") &&
         bind_symbol(py.restore_error, "PyErr_Restore") &&
         bind_symbol(py.to_long, "PyLong_AsLong") &&
         bind_symbol(py.take_gil, "PyGILState_Ensure") &&
         bind_symbol(py.release_gil, "PyGILState_Release") &&
         bind_symbol(py.none, "_Py_NoneStruct");
}

void ask_helper(Process& process, HelperTask task) {
  if ((tasks_asked.load(std::memory_order_relaxed) & task) != 0) return;
  // Only the thread that waits for backward() may look at the gradients that it is storing.
  if ((task & (kLabelGradients | kLabelUpdaterState)) != 0 && !trains_on_main_thread) {
    return with_lock(process, [](Process& locked) {
      locked.recorder.finding(FindingKind::layers_incomplete,
                              "it trains outside the main thread, so its parameters' gradients "
                              "count as those of activations, and its updater state as other");
    });
  }
  if (!CPython::find()->is_running() || tasks_asked.fetch_or(task) != 0) return;
  if (py.add_pending_call(run_helper, &process) != 0) tasks_asked = 0;
}

uint32_t look_at_cache(uint32_t occasion, std::span<const char* const> calls) {
  return call_now(&Helper::look, occasion, calls.data(), calls.size());
}

uint32_t ask_about_variables(uint32_t question, std::span<const uint64_t> words) {
  return call_now(&Helper::ask, question, words.data(), words.size());
}

bool is_collecting_cycles() { return collects_cycles; }

bool is_trained_on_main_thread() { return trains_on_main_thread.load(std::memory_order_relaxed); }

void note_training_thread(Process& process) {
  static constinit thread_local long thread = 0;
  if (thread == 0) thread = syscall(SYS_gettid);
  // A checkpointed layer's second forward pass is on the backward pass's own thread.
  if (!process.phases.is_in_backward())
    trains_on_main_thread.store(thread == process.pid, std::memory_order_relaxed);
}

}  // namespace gpumem::shim
