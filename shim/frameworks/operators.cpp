#include "shim/frameworks/operators.h"

#include "shim/base/guest.h"
#include "shim/frameworks/generation.h"
#include "shim/frameworks/helper.h"
#include "shim/frameworks/module_calls.h"
#include "shim/frameworks/tensor_uses.h"
#include "shim/process/scope_calls.h"
#include "shim/process/thread_state.h"

namespace gpumem::shim {
namespace {

using format::EventType;
using format::LayerId;
using format::Pass;

constexpr uint64_t kLargestUntold = 512;

constinit TorchLibrary torch;
constinit const CPython* python = nullptr;
// Released once both of those are set. Null in a forked child's eyes, which has another Process.
constinit std::atomic<Process*> observed = nullptr;
constinit thread_local uint64_t requested = 0;

// Null unless this process is being observed.
[[gnu::always_inline]] inline ThreadWork* this_work() {
  const Process* process = observed.load(std::memory_order_acquire);
  if (process == nullptr || process != existing_process() || holding_lock) return nullptr;
  ThreadState* thread = quiet_thread();
  return thread != nullptr ? &thread->work : nullptr;
}

template <class Change>
void change_phase(Change change) {
  Process& process = *existing_process();
  bool done = false;
  with_lock(process, [&](Process&) {
    change(process.phases);
    done = process.scopes.steps_done();
  });
  if (done) wait_to_be_stopped(process);
}

void stop_observing(Process& process, const char* why) {
  observed = nullptr;
  with_lock(process, [&](Process&) {
    process.recorder.finding(FindingKind::no_layers,
                             Text::format("it has no layers, phases or operators: %s", why).view());
  });
}

LayerId forward_layer(const ThreadWork& work) {
  return work.calls.empty() ? LayerId::none : work.calls.end()[-1].layer;
}

TorchLibrary::Node next_node(ThreadWork& work) {
  if (work.thread == 0) work.thread = torch.this_thread();
  return {work.thread, torch.next_node_number()};
}

void begin_work(ThreadWork& work, format::WorkKind kind, std::string_view name,
                const TorchCall* call) {
  Process& process = *existing_process();
  if (!process.settings->advises) return;
  const Pass pass = work.is_in_backward() ? Pass::backward : work.pass();
  begin_tensor_work(process, {kind, pass, forward_layer(work)}, work.stack, name, call);
}

void observe_every_operator(Process& process) {
  if (!process.operator_pause.is_ruled_out())
    with_lock(process, [](Process& locked) { locked.operator_pause.rule_out(); });
}

// Under the lock. The placement log has a line for each operator.
void pause_operators(Process& process, OperatorPause::Phase phase) {
  if (is_trained_on_main_thread() && !process.recorder.logs_placement())
    process.operator_pause.begin(phase, root.load()->forks);
}

// Before an allocation. A module that is at work after all is followed from here on.
void check_pause(Process& process, ThreadWork& work) {
  follow_modules(work, "");
  if (work.calls.empty()) return;
  work.grad_is_enabled = torch.grad_is_enabled();
  observe_every_operator(process);
}

// It goes around each node, and the adding up of that node's results.
bool is_engines(std::string_view name) { return name.starts_with("autograd::engine::"); }

void start_operator(const TorchCall* call) {
  ThreadWork* work = this_work();
  if (work == nullptr || work->outermost_operator != nullptr) return;
  const std::string_view name = torch.name(call);
  work->is_in_paused_backward = false;
  if (is_engines(name)) {
    ++work->backward_depth;
    return;
  }
  work->calls_kept = std::min(work->calls_kept, follow_modules(*work, name));
  if (!work->calls.empty() && (work->backward_depth > 0 || work->optimizer_range != nullptr))
    observe_every_operator(*existing_process());
  Process& process = *existing_process();
  const bool may_add_to_graph = TorchLibrary::node_of(call).number >= 0;
  if (may_add_to_graph || process.settings->advises) work->stack = python_stack(process, *work);
  const TorchLibrary::Node next = next_node(*work);
  process.layers.set_maker(next, {forward_layer(*work), work->stack});
  // What has no namespace is a torch.autograd.Function, within which modules may be called.
  if (name.find("::") == name.npos) {
    if (!may_add_to_graph || !torch.grad_is_enabled() || work->function != nullptr) return;
    work->function = call;
    return begin_work(*work, format::WorkKind::torch_function, name, call);
  }
  work->outermost_operator = call;
  work->first_node = next.number;
  work->grad_is_enabled = work->function != nullptr || torch.grad_is_enabled();
  work->may_add_to_graph = may_add_to_graph;
  if (work->may_add_to_graph && !work->calls.empty()) note_training_thread(process);
  follow_generation(process, *work, name, std::exchange(work->calls_kept, SIZE_MAX));
  begin_work(*work, format::WorkKind::torch_operator, name, call);
}

void place_operator(Process& process, std::string_view name, format::Account place) {
  with_lock(process, [&](Process&) {
    if (const std::optional<uint32_t> number = process.recorder.kernel(name)) {
      process.recorder.place(
          {.operation = format::Operation::framework_operator, .device = place, .what = *number});
    }
  });
}

// The end of what is not the thread's outermost operator.
void end_other(Process& process, ThreadWork& work, const TorchCall* call) {
  const bool advises = process.settings->advises;
  if (work.outermost_operator != nullptr) return note_shapes(process, work, call, false);
  if (work.function == call) {
    work.function = nullptr;
    const TorchLibrary::Node node{next_node(work).thread, TorchLibrary::node_of(call).number};
    if (advises) end_tensor_work(process, work, "", node, 1);
  } else if (work.backward_depth > 0 && is_engines(torch.name(call))) {
    --work.backward_depth;
    if (advises) note_node(process, std::nullopt);
  }
}

void end_operator(const TorchCall* call) {
  ThreadWork* work = this_work();
  if (work == nullptr) return;
  Process& process = *existing_process();
  if (work->outermost_operator != call) return end_other(process, *work, call);
  const TorchLibrary::Node next = next_node(*work);
  if (!TorchLibrary::is_as_expected(call, next)) {
    work->outermost_operator = nullptr;
    return stop_observing(process, "its build of PyTorch lays out operators in an unknown way");
  }
  for (int64_t number = work->first_node + 1; number < next.number; ++number)
    process.layers.set_maker({next.thread, number}, {forward_layer(*work), work->stack});
  const std::optional<TorchTensor> tensor = TorchLibrary::results_of(call).first_tensor();
  const std::optional<TorchTensor::Storage> result = tensor ? tensor->storage() : std::nullopt;
  end_operator_of_generation(process, *work, result ? result->address : 0);
  note_shapes(process, *work, call, true);
  if (process.settings->advises) {
    end_tensor_work(process, *work, torch.name(call), {next.thread, work->first_node},
                    next.number - work->first_node);
  }
  work->tensors.new_blocks.truncate(0);
  work->outermost_operator = nullptr;
  if (!result) return;
  if (format::is_device(result->place)) work->last_result = result->address;
  if (process.recorder.logs_placement() && result->place != format::kAccounts)
    place_operator(process, torch.name(call), result->place);
}

void start_node(const TorchCall* call) {
  ThreadWork* work = this_work();
  if (work == nullptr) return;
  Process& process = *existing_process();
  ++work->backward_depth;
  if (!process.phases.is_in_backward()) {
    change_phase([&](Phases& phases) {
      phases.begin_backward(thread_state->scopes);
      pause_operators(process, OperatorPause::Phase::backward);
    });
  }
  work->is_in_paused_backward = process.operator_pause.is_on();
  ask_helper(process, kLabelGradients);
  // The node that stores a parameter's gradient has no number, and follows the one that made it.
  const TorchLibrary::Node node = TorchLibrary::node_of(call);
  if (process.settings->advises) note_node(process, node);
  if (node.number < 0) return;
  const auto [layer, stack] = process.layers.maker(node);
  work->node_stack = stack;
  if (layer == work->node.layer) return;
  if (work->node.has_allocated) {
    with_lock(process, [&](Process&) {
      process.recorder.remark(EventType::layer_return, work->node.layer, 1, 0);
    });
  }
  work->node = {.layer = layer};
}

void end_node(const TorchCall* /*call*/) {
  if (ThreadWork* work = this_work(); work != nullptr && work->backward_depth > 0)
    --work->backward_depth;
}

void start_range(const TorchCall* call) {
  ThreadWork* work = this_work();
  if (work == nullptr || work->optimizer_range != nullptr || work->backward_depth > 0 ||
      !torch.name(call).starts_with("Optimizer.step#"))
    return;
  if (existing_process()->settings->advises) look_at_variables(*work);
  work->optimizer_range = call;
  work->is_in_paused_backward = false;
  change_phase([](Phases& phases) {
    phases.begin_optimizer();
    pause_operators(*existing_process(), OperatorPause::Phase::optimizer);
  });
}

void end_range(const TorchCall* call) {
  ThreadWork* work = this_work();
  if (work == nullptr || work->optimizer_range != call) return;
  work->optimizer_range = nullptr;
  ask_helper(*existing_process(), kLabelUpdaterState);
  change_phase([](Phases& phases) {
    phases.end_optimizer();
    existing_process()->operator_pause.end();
  });
}

void start_observing(Process& process) {
  static constinit std::atomic<bool> tried = false;
  if (tried.load(std::memory_order_relaxed) || tried.exchange(true) || !process.settings->layers)
    return;
  const KeepThreadState keep_thread_state;
  python = CPython::find();
  if (python == nullptr) return;
  if (*python->obstacle() != '\0')
    return stop_observing(process, "gpumem does not know its Python");
  if (const Text obstacle = torch.open(); !obstacle.empty())
    return stop_observing(process, obstacle.c_str());
  if (!prepare_helper() || !process.layers.make_room_for_nodes())
    return stop_observing(process, "gpumem cannot run its part in Python");
  observed.store(&process, std::memory_order_release);
  const uint64_t operators = torch.observe<start_operator>(TorchLibrary::Subject::operators,
                                                           end_operator, process.settings->advises);
  with_lock(process, [&](Process&) {
    process.operator_pause.govern(torch, operators);
    if (process.settings->advises) process.operator_pause.rule_out();
  });
  torch.observe<start_node>(TorchLibrary::Subject::backward_nodes, end_node);
  torch.observe<start_range>(TorchLibrary::Subject::ranges, end_range);
}

// Inductor's code allocates without an operator.
void look_for_generated_code(Process& process, ThreadWork& work) {
  python->walk(work.frames);
  if (!work.frames.empty() && python->is_named(work.frames[0], "call") &&
      work.generated_code.emplace(key_of(work.frames[0].code)).second)
    ask_helper(process, kNameCompiledLines);
}

}  // namespace

void note_request(Process& process, uint64_t size) {
  requested = size;
  start_observing(process);
  ThreadWork* work = this_work();
  if (work == nullptr) return;
  if (process.operator_pause.is_on()) {
    check_pause(process, *work);
  } else if (work->outermost_operator == nullptr) {
    look_for_generated_code(process, *work);
  }
  if (!work->is_in_backward())
    change_phase([&](Phases& phases) { phases.before_allocation(*work, thread_state->scopes); });
}

void note_untold_request(Process& process, uint64_t block_size) {
  if (block_size <= kLargestUntold || requested == 0) note_request(process, 0);
}

uint64_t stream_of_request(const Process& process, format::Account device) {
  return observed == &process ? torch.current_stream(device) & UINT32_MAX : 0;
}

BlockOrigin describe_block(Process& process, uint64_t address, uint64_t size, uint64_t stream) {
  // An earlier request may have failed.
  const uint64_t request = requested <= size ? requested : 0;
  requested = 0;
  LayerCall none;
  LayerCall* call = &none;
  Pass pass = Pass::outside;
  if (observed == &process && thread_state != nullptr && thread_state->process == &process) {
    ThreadWork& work = thread_state->work;
    uint64_t& births_before = work.generation.births_before;
    births_before = std::min(births_before, process.kv_cache.births());
    pass = work.pass();
    if (!work.calls.empty()) call = &work.calls.back();
    if (pass == Pass::backward) call = &work.node;
    note_new_tensor(process, work, address, size);
  }
  call->has_allocated = true;
  if (process.settings->advises) process.uses.note_thread();
  process.recorder.note(EventType::block_origin, call->layer, request,
                        static_cast<uint8_t>(pass) + format::kPasses * stream);
  return {format::own_size(size, request), call->layer != LayerId::none};
}

void note_failed_request() {
  if (ThreadWork* work = this_work()) work->generation.is_failing = work->tensors.has_failed = true;
}

void note_returns(Process& process) {
  ThreadWork* work = this_work();
  if (work == nullptr || work->calls.empty() || work->outermost_operator != nullptr) return;
  end_returned_calls(process, *work);
}

}  // namespace gpumem::shim
