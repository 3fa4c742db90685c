// CuPy's pool tells each block to the calling thread's MemoryHooks. It asks for those through two
// functions of cupy.cuda.memory_hook, whose addresses it takes from capsules as it is imported.
// Ours are put there first. So every thread has our hook, and the program never sees it.
#include "shim/frameworks/cupy.h"

#include "shim/base/guest.h"
#include "shim/frameworks/pool_hooks.h"
#include "shim/loader/foreign.h"
#include "shim/loader/loaded_object.h"
#include "shim/stacks/makers.h"

namespace gpumem::shim {

constexpr FrameworkLibrary kCupyLibraries[] = {
    {"cupy/cuda/", "memory.", format::Maker::cupy, true, Making::kDevice | Making::kManaged},
    {"cupy/cuda/", "pinned_memory.", format::Maker::cupy, false, Making::kPinned},
    {"cupy/cuda/", "device.", format::Maker::none, false, 0},
    {"cupy/cuda/", "cufft.", format::Maker::none, false, 0}};
constinit const FrameworkLibraries cupy_libraries = kCupyLibraries;

namespace {

using Value = void*;

// A PyMethodDef.
struct Method {
  const char* name = nullptr;
  Value (*function)(Value self, Value arguments, Value keywords) = nullptr;
  int flags = 3;  // METH_VARARGS | METH_KEYWORDS
  const char* text = nullptr;
};

// Of Python's stable interface.
constinit struct {
  Value (*import)(const char*);
  Value (*attribute)(Value, const char*);
  Value (*item)(Value, const char*);
  Value (*build)(const char*, ...);
  Value (*new_module)(const char*);
  int (*add_functions)(Value, const Method*);
  void* (*capsule_pointer)(Value, const char*);
  int (*set_capsule_pointer)(Value, void*);
  Value (*copy)(Value);
  int (*update)(Value, Value);
  uint64_t (*to_number)(Value);
  void (*handled_error)(Value*, Value*, Value*);
  int (*is_error_of)(Value, Value);
  void (*clear_error)();
  void (*release)(Value);
  Value* memory_error;
} py{};

Value (*cupys_entry)() = nullptr;
int (*has_programs_hooks)(int) = nullptr;
Value (*programs_hooks)(int) = nullptr;
constinit Value our_hooks = nullptr;

uint64_t number(Value keywords, const char* name) {
  Value value = keywords != nullptr ? py.item(keywords, name) : nullptr;
  return value != nullptr ? py.to_number(value) : 0;
}

bool is_handling_memory_error() {
  Value parts[3] = {};
  py.handled_error(&parts[0], &parts[1], &parts[2]);
  const bool is_so = py.is_error_of(parts[0], *py.memory_error) != 0;
  for (Value part : parts) py.release(part);
  return is_so;
}

Value ignore(Value /*self*/, Value /*arguments*/, Value /*keywords*/) { return py.build(""); }

// It comes in a `finally`, with no address if the pool has given up.
Value after_malloc(Value /*self*/, Value /*arguments*/, Value keywords) {
  const uint64_t address = number(keywords, "mem_ptr");
  const uint64_t size = number(keywords, "mem_size");
  if (address == 0 && size > 0 && is_handling_memory_error())
    note_refusal(format::Pool::cupy, number(keywords, "device_id"), size);
  note_handed_out(format::Pool::cupy, address, size);
  return py.build("");
}

Value before_free(Value /*self*/, Value /*arguments*/, Value keywords) {
  note_given_back(format::Pool::cupy, number(keywords, "mem_ptr"));
  return py.build("");
}

constexpr Method kMethods[] = {{"alloc_preprocess", ignore},
                               {"alloc_postprocess", ignore},
                               {"malloc_preprocess", ignore},
                               {"malloc_postprocess", after_malloc},
                               {"free_preprocess", before_free},
                               {"free_postprocess", ignore},
                               {}};

int has_hooks(int /*skip_dispatch*/) { return 1; }

// Ours comes first, so that an error in one of the program's does not pass it over.
Value all_hooks(int skip_dispatch) {
  const int has_others = has_programs_hooks(skip_dispatch);
  if (has_others <= 0) return has_others == 0 ? py.build("O", our_hooks) : nullptr;
  Value others = programs_hooks(skip_dispatch);
  Value all = others != nullptr ? py.copy(our_hooks) : nullptr;
  if (all != nullptr && py.update(all, others) != 0) py.release(std::exchange(all, nullptr));
  py.release(others);
  return all;
}

bool bind_python() {
  return bind_symbol(py.import, "PyImport_ImportModule") &&
         bind_symbol(py.attribute, "PyObject_GetAttrString") &&
         bind_symbol(py.item, "PyDict_GetItemString") && bind_symbol(py.build, "Py_BuildValue") &&
         bind_symbol(py.new_module, "PyModule_New") &&
         bind_symbol(py.add_functions, "PyModule_AddFunctions") &&
         bind_symbol(py.capsule_pointer, "PyCapsule_GetPointer") &&
         bind_symbol(py.set_capsule_pointer, "PyCapsule_SetPointer") &&
         bind_symbol(py.copy, "PyDict_Copy") && bind_symbol(py.update, "PyDict_Update") &&
         bind_symbol(py.to_number, "PyLong_AsUnsignedLongLongMask") &&
         bind_symbol(py.handled_error, "PyErr_GetExcInfo") &&
         bind_symbol(py.is_error_of, "PyErr_GivenExceptionMatches") &&
         bind_symbol(py.clear_error, "PyErr_Clear") && bind_symbol(py.release, "Py_DecRef") &&
         bind_symbol(py.memory_error, "PyExc_MemoryError");
}

// A capsule is named for its function's type, so a version that has changed either is left alone.
void add_our_hook() {
  Value module = py.import("cupy.cuda.memory_hook");
  Value capsules = module != nullptr ? py.attribute(module, "__pyx_capi__") : nullptr;
  if (capsules == nullptr) return;
  Value has = py.item(capsules, "_has_memory_hooks");
  Value get = py.item(capsules, "get_memory_hooks");
  void* real_has = py.capsule_pointer(has, "int (int __pyx_skip_dispatch)");
  void* real_get = py.capsule_pointer(get, "PyObject *(int __pyx_skip_dispatch)");
  Value hook = real_has != nullptr && real_get != nullptr ? py.new_module("gpumem") : nullptr;
  if (hook == nullptr || py.add_functions(hook, kMethods) != 0) return;
  // A key that no hook of the program's has for its name.
  our_hooks = py.build("{O:O}", hook, hook);
  if (our_hooks == nullptr) return;
  has_programs_hooks = reinterpret_cast<int (*)(int)>(real_has);
  programs_hooks = reinterpret_cast<Value (*)(int)>(real_get);
  py.set_capsule_pointer(has, reinterpret_cast<void*>(&has_hooks));
  py.set_capsule_pointer(get, reinterpret_cast<void*>(&all_hooks));
}

Value enter() {
  if (our_hooks == nullptr && bind_python()) {
    add_our_hook();
    py.clear_error();
  }
  return cupys_entry();
}

}  // namespace

void* wrap_cupy_entry(void* found) {
  const std::string_view path = object_at(found).name();
  if (path.find("cupy/cuda/memory.") == path.npos) return nullptr;
  cupys_entry = reinterpret_cast<Value (*)()>(found);
  return reinterpret_cast<void*>(&enter);
}

}  // namespace gpumem::shim
