#include "shim/process/lineage.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <atomic>

#include "gpumem/format/folder.h"
#include "shim/base/guest.h"
#include "shim/loader/loaded_object.h"

namespace gpumem::shim {
namespace {

constinit Lineage own_lineage{};
constinit std::atomic<bool> has_lineage = false;
// In a stray: "without LD_PRELOAD", "with another GPUMEM_OUTPUT".
constinit const char* own_loss = nullptr;
// As it was at the start: a program that sets its title, as Ray's workers do, overwrites glibc's.
constinit char own_name[64] = "";
// Reachable for good, so that a leak checker has nothing to say.
[[gnu::used]] constinit char* stray_fields = nullptr;

const char* file_at(const void* address) {
  Dl_info found{};
  return dladdr(address, &found) != 0 && found.dli_fname != nullptr ? found.dli_fname : "";
}

void find_own_files() {
  own_lineage.shim = file_at(&own_lineage);
  own_lineage.loader = file_at(reinterpret_cast<void*>(getauxval(AT_BASE)));
}

struct NoteName {
  explicit NoteName(const char* nonce) { std::snprintf(text, sizeof text, "unseen-%s.txt", nonce); }
  char text[32];
};

void tell_the_run(const char* what) {
  const Lineage& run = own_lineage;
  claim_folder(run.output, {Text(run.id), Text(run.origin)}, format::Intent::take);
  const Text sentence = Text::format("%s was started %s, and %s", own_name, own_loss, what);
  if (!write_note(format::random_nonce().c_str(), sentence.view()))
    mknod(run.alarm, S_IFREG | 0600, 0);
}

}  // namespace

const Lineage* lineage() {
  // Pairs with the releases below.
  return has_lineage.load(std::memory_order_acquire) ? &own_lineage : nullptr;
}

bool names_shim(const char* preloads) {
  return preloads != nullptr && std::strstr(preloads, basename(own_lineage.shim)) != nullptr;
}

bool arrive_as_stray(const char* value) {
  Lineage& run = own_lineage;
  find_own_files();
  char* rest = stray_fields = strdup(value);
  const char* nonce = "";
  const char* loss = nullptr;
  const char separator[] = {kStraySeparator, '\0'};
  for (const char** field :
       {&nonce, &loss, &run.driver, &run.names, &run.origin, &run.alarm, &run.id})
    *field = strsep(&rest, separator);
  if (rest == nullptr) return false;
  run.output = rest;
  own_loss = loss;
  std::snprintf(own_name, sizeof own_name, "%s", program_invocation_short_name);
  has_lineage.store(true, std::memory_order_release);
  if (*nonce == '\0') return false;
  remove_note(nonce);
  return true;
}

void begin_lineage(const Settings& settings) {
  if (own_loss != nullptr) return;
  find_own_files();
  // However else the shim came here, it may come to the children that way too.
  const char* preloads = format::variable(kPreloadVariable);
  if (!names_shim(preloads) || format::is_off(format::variable(format::kFollowVariable))) return;
  Text names("");
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const char* equals = std::strchr(*entry, '=');
    if (std::strncmp(*entry, "GPUMEM_", 7) != 0 || equals == nullptr || equals[1] == '\0') continue;
    names = Text::format("%s%.*s ", names.c_str(), static_cast<int>(equals - *entry), *entry);
  }
  if (names.empty()) return;
  own_lineage.driver = std::strstr(preloads, "libcuda.so") != nullptr ? "1" : "";
  own_lineage.names = names.release();
  own_lineage.origin = settings.run.origin.c_str();
  own_lineage.alarm = settings.alarm.c_str();
  own_lineage.id = settings.run.id.c_str();
  own_lineage.output = settings.output.c_str();
  has_lineage.store(true, std::memory_order_release);
}

void tell_if_stray(const Settings& settings) {
  if (own_loss == nullptr) return;
  const Lineage& run = own_lineage;
  const bool is_recorded = settings.output.view() == run.output && settings.run.id.view() == run.id;
  // The folder was only spelt in another way.
  if (is_recorded && std::string_view(own_loss).starts_with("with ")) return;
  tell_the_run(is_recorded
                   ? "used CUDA, but not as the run was set up; pass that on to it"
                   : "used CUDA unseen; pass LD_PRELOAD and the GPUMEM_ variables on to it");
}

void tell_if_stray_lacked_driver(int status) {
  if (own_loss == nullptr || *own_lineage.driver == '\0') return;
  const KeepThreadState keep_thread_state;
  bool has_driver = false;
  bool wanted = false;
  for_each_object([&](const dl_phdr_info& info) {
    const Object object(info);
    const auto is = [&](const char* name) { return std::strstr(object.name(), name) != nullptr; };
    has_driver = has_driver || is("libcuda.so");
    if (wanted || object.contains(&own_lineage)) return;
    wanted = is("libcudart") || (status != 0 && (is("/_ctypes") || object.mentions("libcuda.so")));
  });
  if (wanted && !has_driver) {
    tell_the_run(
        "may have wanted a GPU, but had lost the run's driver too; pass the environment on to it");
  }
}

bool write_note(const char* nonce, std::string_view sentence) {
  const File folder(own_lineage.output, O_PATH | O_DIRECTORY);
  if (!folder) return false;
  const int note = openat(folder.descriptor(), NoteName(nonce).text,
                          O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (note < 0) return false;
  // An empty one counts too.
  if (within_file_size_limit(sentence.size())) write_all(note, sentence);
  close(note);
  return true;
}

void remove_note(const char* nonce) {
  const File folder(own_lineage.output, O_PATH | O_DIRECTORY);
  if (folder) unlinkat(folder.descriptor(), NoteName(nonce).text, 0);
}

}  // namespace gpumem::shim
