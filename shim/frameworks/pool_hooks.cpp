#include "shim/frameworks/pool_hooks.h"

#include <dlfcn.h>

#include <tuple>

#include "shim/base/guest.h"
#include "shim/frameworks/jax.h"
#include "shim/loader/loaded_object.h"

namespace gpumem::shim {
namespace {

// Among that library and those that it links.
void* find_near(const void* address, const char* name) {
  const Object object = object_at(address);
  void* library = *object.name() != '\0' ? dlopen(object.name(), RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (library == nullptr) return nullptr;
  void* found = real_dlsym()(library, name);
  dlclose(library);
  return found != nullptr && !object_at(found).contains(&root) ? found : nullptr;
}

}  // namespace

void note_handed_out(format::Pool pool, uint64_t address, uint64_t size, std::string_view name,
                     Ask ask) {
  if (address == 0 || size == 0 || recording_process() == nullptr) return;
  read_jax_totals();
  with_caller(
      [&](Process& process) {
        if (!name.empty()) {
          Origin origin = process.ledger.origin();
          origin.caller.scope = process.scopes.name_block(origin.caller.scope, name);
          process.ledger.attribute_to(origin);
        }
        if (process.ledger.add_pool_block(address, size, pool) == Ledger::Answer::repeated)
          process.recorder.problem("a pool handed out a block again, whose free was not seen");
      },
      ask);
}

void note_given_back(format::Pool pool, uint64_t address) {
  Process* process = recording_process();
  if (address == 0 || process == nullptr) return;
  read_jax_totals();
  with_lock(*process, [&](Process&) { process->ledger.remove_pool_block(address, pool); });
}

void note_refusal(format::Pool pool, format::Account device, uint64_t size) {
  if (recording_process() == nullptr || !format::is_device(device)) return;
  with_caller([&](Process& process) {
    process.recorder.name_pool(device, pool);
    process.recorder.pool_failure(device, size, process.ledger.origin().caller);
  });
}

void* find_hidden(const char* name, std::initializer_list<const void*> hints) {
  const KeepThreadState keep_thread_state;
  void* found = real_dlsym()(RTLD_NEXT, name);
  for (const void* hint : hints) found = found != nullptr ? found : find_near(hint, name);
  Vec<const void*> all;
  if (found == nullptr) {
    for_each_object([&](const dl_phdr_info& info) {
      std::ignore = all.push(reinterpret_cast<const void*>(Object(info).code().first));
    });
  }
  for (const void* code : all) found = found != nullptr ? found : find_near(code, name);
  dlerror();
  return found;
}

}  // namespace gpumem::shim
