#include "sim/driver/module.h"

#include <cstdio>

#include "sim/driver/block.h"
#include "sim/driver/ptx.h"
#include "sim/driver/record.h"

namespace sim {
namespace {

constexpr size_t assumed_variable_size = MiB;

// Linking joins the PTX that it is given, so that the variables keep their sizes.
struct Link : Object {
  std::string image = "// linked by the gpumem simulator\n";
};

std::string read_file(const char* path) {
  std::FILE* file = std::fopen(&deref(path), "rbe");
  if (!file) fail(CUDA_ERROR_FILE_NOT_FOUND);
  std::string contents;
  char buffer[4096];
  while (!std::feof(file) && !std::ferror(file)) {
    contents.append(buffer, std::fread(buffer, 1, sizeof buffer, file));
  }
  std::fclose(file);
  return contents;
}

// A library has no owner.
template <class Handle>
void load(Handle* handle, const void* image, Context* owner) {
  require(image);
  Module& module = create<Module>(handle, owner);
  module.is_library = !owner;
  const std::string_view ptx = ptx_text(image);
  module.target = target_of(ptx);
  module.variable_sizes = variable_sizes(ptx);
  module.parameters.read(image);
}

// The compiler has nothing to say, so its logs are empty.
void answer_options(unsigned count, const CUjit_option* options, void** values) {
  if (count > 0 && (!options || !values)) fail();
  for (unsigned i = 0; i < count; ++i) {
    if (options[i] != CU_JIT_INFO_LOG_BUFFER && options[i] != CU_JIT_ERROR_LOG_BUFFER) continue;
    const auto size_option = options[i] == CU_JIT_INFO_LOG_BUFFER
                                 ? CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES
                                 : CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES;
    for (unsigned j = 0; j < count; ++j) {
      if (options[j] == size_option && values[j]) give(static_cast<char*>(values[i]), '\0');
    }
  }
}

Module& module_at(const void* handle, bool is_library) {
  Module& module = get<Module>(handle);
  require(module.is_library == is_library, CUDA_ERROR_INVALID_HANDLE);
  return module;
}

Function& function_at(const void* handle, bool is_kernel) {
  Function& function = sim::function_at(handle);
  require(function.module.is_library == is_kernel, CUDA_ERROR_INVALID_HANDLE);
  return function;
}

Module& current_form(Module& library) {
  auto& form = library.forms[&current_context()];
  if (!form) {
    form = std::make_unique<Module>();
    form->library = &library;
  }
  return *form;
}

void find_variable(Module& module, const char* name, Residence residence, CUdeviceptr* address,
                   size_t* size) {
  require(name && (address || size));
  const auto& sizes = (module.library ? *module.library : module).variable_sizes;
  const auto declared = sizes.find(&deref(name));
  const size_t bytes = declared == sizes.end() ? assumed_variable_size : declared->second;
  CUdeviceptr& place = module.variables[name];
  if (!place) {
    Context* context = this_thread().context;
    place = add_block(Block(Kind::variable, bytes, context ? &context->device : nullptr, residence),
                      nullptr)
                .address;
    record_caveat(Caveat::variables_start_as_zeros);
    if (declared == sizes.end()) record_caveat(Caveat::variable_size_assumed);
  }
  give(address, place);
  give(size, bytes);
}

}  // namespace

Module::~Module() {
  for (const auto& [name, address] : variables) {
    if (const Block* block = block_starting_at(address)) free_block(*block);
  }
}

Function& Module::function(const char* name) {
  auto& function = functions[&deref(name)];
  if (!function) {
    function = std::make_unique<Function>(*this, name);
    if (library) function->kernel = &library->function(name);
  }
  return *function;
}

namespace api {

void cuModuleLoadData(CUmodule* module, const void* image) {
  load(module, image, &current_context());
}

void cuModuleLoadFatBinary(CUmodule* module, const void* image) {
  load(module, image, &current_context());
}

void cuModuleLoad(CUmodule* module, const char* path) {
  load(module, read_file(path).c_str(), &current_context());
}

void cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options,
                        void** values) {
  answer_options(count, options, values);
  load(module, image, &current_context());
}

void cuModuleUnload(CUmodule handle) {
  Module& module = module_at(handle, false);
  require(!module.library, CUDA_ERROR_NOT_PERMITTED);
  destroy(module);
}

void cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) { deref(mode) = CU_MODULE_LAZY_LOADING; }

void cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  deref(function) = module_at(module, false).function(name).as<CUfunction>();
}

void cuModuleGetGlobal_v2(CUdeviceptr* address, size_t* size, CUmodule module, const char* name) {
  find_variable(module_at(module, false), name, Residence::device, address, size);
}

void cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option* options, void** values,
                       unsigned count, CUlibraryOption*, void**, unsigned) {
  answer_options(count, options, values);
  load(library, image, nullptr);
}

void cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option* options,
                           void** values, unsigned count, CUlibraryOption*, void**, unsigned) {
  answer_options(count, options, values);
  load(library, read_file(path).c_str(), nullptr);
}

void cuLibraryUnload(CUlibrary library) { destroy(module_at(library, true)); }

void cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  deref(kernel) = module_at(library, true).function(name).as<CUkernel>();
}

void cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  deref(module) = current_form(module_at(library, true)).as<CUmodule>();
}

void cuLibraryGetGlobal(CUdeviceptr* address, size_t* size, CUlibrary library, const char* name) {
  find_variable(current_form(module_at(library, true)), name, Residence::device, address, size);
}

void cuLibraryGetManaged(CUdeviceptr* address, size_t* size, CUlibrary library, const char* name) {
  find_variable(module_at(library, true), name, Residence::managed, address, size);
}

void cuKernelGetFunction(CUfunction* function, CUkernel handle) {
  Function& kernel = function_at(handle, true);
  deref(function) = current_form(kernel.module).function(kernel.name.c_str()).as<CUfunction>();
}

void cuKernelGetLibrary(CUlibrary* library, CUkernel kernel) {
  deref(library) = function_at(kernel, true).module.as<CUlibrary>();
}

void cuKernelGetName(const char** name, CUkernel kernel) {
  deref(name) = function_at(kernel, true).name.c_str();
}

void cuFuncGetName(const char** name, CUfunction function) {
  deref(name) = function_at(function, false).name.c_str();
}

void cuFuncGetModule(CUmodule* module, CUfunction function) {
  deref(module) = function_at(function, false).module.as<CUmodule>();
}

void cuFuncLoad(CUfunction function) { function_at(function, false); }

void cuFuncIsLoaded(CUfunctionLoadingState* state, CUfunction function) {
  function_at(function, false);
  deref(state) = CU_FUNCTION_LOADING_STATE_LOADED;
}

void cuLinkCreate_v2(unsigned count, CUjit_option* options, void** values, CUlinkState* link) {
  answer_options(count, options, values);
  create<Link>(link, &current_context());
}

void cuLinkAddData_v2(CUlinkState handle, CUjitInputType type, void* data, size_t size, const char*,
                      unsigned, CUjit_option*, void**) {
  Link& link = get<Link>(handle);
  const std::string_view input(&deref(static_cast<const char*>(data)), size);
  if (type == CU_JIT_INPUT_PTX) link.image.append(input.substr(0, input.find('\0'))).append("\n");
}

void cuLinkAddFile_v2(CUlinkState link, CUjitInputType type, const char* path, unsigned,
                      CUjit_option*, void**) {
  std::string contents = read_file(path);
  api::cuLinkAddData_v2(link, type, contents.data(), contents.size(), path, 0, nullptr, nullptr);
}

void cuLinkComplete(CUlinkState handle, void** image, size_t* size) {
  Link& link = get<Link>(handle);
  deref(image) = link.image.data();
  give(size, link.image.size() + 1);
}

void cuLinkDestroy(CUlinkState link) { destroy(get<Link>(link)); }

}  // namespace api
}  // namespace sim
