#include "sim/driver/record.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <set>
#include <string>

#include "sim/driver/books.h"
#include "sim/driver/past_oom.h"

namespace sim {
namespace {

using Names = std::set<std::string>;

struct Record {
  pid_t pid = 0;
  std::string path;  // empty if there is nowhere to write
  Names unimplemented;
  Names caveats;
  Names private_table_callers;
  Names stripped_callers;  // of those
  Names problems;
  Names kept_files;
  Names assumptions;
  int most_contexts = 1;
  size_t larger_stacks = 0;  // the most that they added to a context
  std::array<SizeRange, assumed_names.size()> assumed = {};  // the libraries' largest
  bool with_books = false;
  std::string written;
};

int context_mib() {
  const auto& machine = configuration().machine;
  return machine ? machine->profile->context_mib : 0;
}

std::string sentence(Caveat caveat) {
  switch (caveat) {
    case Caveat::results_read_in_place:
      return "The program may have read results of kernels that did not run in managed, pinned or "
             "shared memory; if they steer it, its memory differs on hardware.";
    case Caveat::results_copied_by_graph:
      return "A graph copied values back from kernels that did not run; if they steer the program, "
             "its memory differs on hardware.";
    case Caveat::context_size_assumed:
      return "The program asked for free memory or ran out of it, and both depend on the size of a "
             "context, which is assumed to be " +
             std::to_string(context_mib()) + " MiB.";
    case Caveat::shared_contents_differ:
      return "Memory imported through IPC, a pool or an external handle has the right size but not "
             "the exporter's contents.";
    case Caveat::variables_start_as_zeros:
      return "Device variables start as zeros, whatever their initializers say.";
    case Caveat::variable_size_assumed:
      return "The size of a device variable could not be read from its module and was assumed.";
    case Caveat::kernel_resources_assumed:
      return "A kernel's attributes or occupancy were queried; its registers and static shared "
             "memory are assumed.";
    case Caveat::times_are_the_hosts:
      return "Times between events are the host's, and say nothing about a GPU.";
    case Caveat::large_copies_dropped:
      return "Copies of over 1 MiB to the GPU lost their contents once 512 MiB were held, and read "
             "back as zeros.";
  }
  return "";
}

// The length of the UTF-8 sequence that starts `text`, or 0 if it is not one.
size_t utf8_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3f);
  }
  const uint32_t least = length == 4 ? 0x10000 : length == 3 ? 0x800 : 0x80;
  return code >= least && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

std::string in_json(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const size_t length = utf8_length(text);
    if (length == 0 || (length == 1 && (text[0] < ' ' || text[0] == '"' || text[0] == '\\'))) {
      char escape[8];
      std::snprintf(escape, sizeof escape, "\\u%04x", length ? text[0] : 0xfffd);
      json += escape;
    } else {
      json += text.substr(0, length);
    }
    text.remove_prefix(length ? length : 1);
  }
  return json + '"';
}

std::string list(const Names& names) {
  std::string json;
  for (const std::string& name : names) json.append(json.empty() ? "" : ", ").append(in_json(name));
  return "[" + json + "]";
}

std::string list_of_objects(const Names& objects) {
  std::string json;
  for (const std::string& object : objects) json.append(json.empty() ? "" : ",\n  ").append(object);
  return "[" + json + "]";
}

std::string field(const char* name, uint64_t value) {
  return ", " + in_json(name) + ": " + std::to_string(value);
}

std::string bytes(const Account& account) {
  return "\"current\": " + std::to_string(account.current) + field("peak", account.peak);
}

std::string books_json(const Machine& machine) {
  std::string json = "{\"devices\": [";
  for (int i = 0; i < machine.count; ++i) {
    const Account& account = books().devices[i];
    json += i ? ",\n  " : "\n  ";
    json += "{\"index\": " + std::to_string(i) +
            ", \"uuid\": " + in_json(uuid_text(uuid_of(*machine.profile, i))) + ", " +
            bytes(account) + field("allocations", account.allocations) +
            field("frees", account.frees) +
            field("failed_allocations", account.failed_allocations) +
            field("launches", account.launches) + "}";
  }
  return json + "],\n  \"managed\": {" + bytes(books().managed) + "}, \"pinned\": {" +
         bytes(books().pinned) + "}, \"imported\": {" + bytes(books().imported) + "}}";
}

std::string assumed_json(const Record& record, const Profile& profile) {
  Names objects;
  for (size_t i = 0; i < assumed_names.size(); ++i) {
    const auto what = static_cast<Assumed>(i);
    const SizeRange range =
        what <= Assumed::loaded_code ? profile.range(what) : record.assumed.at(i);
    if (range.most == 0) continue;
    objects.insert("{\"what\": " + in_json(assumed_names.at(i)) + field("size", range.size) +
                   field("least", range.least) + field("most", range.most) + "}");
  }
  return list_of_objects(objects);
}

std::string to_json(const Record& record, const Machine& machine) {
  return "{\"schema\": \"gpumem.simulator/1\", \"gpu\": " + in_json(machine.profile->key) +
         field("count", machine.count) + field("pid", record.pid) +
         field("context", machine.profile->context_bytes() + record.larger_stacks) +
         field("most_contexts", record.most_contexts) +
         ", \"past_oom\": " + (goes_past_oom() ? "true" : "false") +
         ",\n \"assumed\": " + assumed_json(record, *machine.profile) +
         ",\n \"unimplemented\": " + list(record.unimplemented) +
         ",\n \"caveats\": " + list(record.caveats) +
         ",\n \"private_table_callers\": " + list(record.private_table_callers) +
         ",\n \"stripped_callers\": " + list(record.stripped_callers) +
         ",\n \"problems\": " + list(record.problems) +
         ",\n \"kept_files\": " + list(record.kept_files) +
         ",\n \"assumptions\": " + list_of_objects(record.assumptions) +
         ",\n \"books\": " + (record.with_books ? books_json(machine) : "null") + "}\n";
}

bool replace_file(const std::string& path, std::string_view text) {
  // Writing past this limit would kill the program with SIGXFSZ.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && text.size() > limit.rlim_cur) return false;
  for (size_t slash = path.find('/', 1); slash != std::string::npos;
       slash = path.find('/', slash + 1)) {
    mkdir(path.substr(0, slash).c_str(), 0777);
  }
  const std::string part = path + ".part";
  const int fd = open(part.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (fd < 0) return false;
  while (!text.empty()) {
    const ssize_t count = write(fd, text.data(), text.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) break;
    text.remove_prefix(count);
  }
  if (close(fd) == 0 && text.empty() && rename(part.c_str(), path.c_str()) == 0) return true;
  unlink(part.c_str());
  return false;
}

void save(Record& record) noexcept try {
  const auto& machine = configuration().machine;
  if (record.path.empty() || !machine) return;
  std::string json = to_json(record, *machine);
  if (json != record.written && replace_file(record.path, json)) record.written = std::move(json);
} catch (const std::exception&) {
  record.written.clear();  // out of host memory: the next change tries again
}

std::string choose_path() {
  const char* folder = std::getenv("GPUMEM_OUTPUT");
  if (!folder || !*folder) return "";
  char host[65] = "";
  gethostname(host, sizeof host - 1);
  for (char& c : host) c = c == '/' ? '_' : c;
  char name[128];
  std::snprintf(name, sizeof name, "/simulator-%s-%d-%08x.json", host, getpid(),
                static_cast<unsigned>(process_token()));
  return folder + std::string(name);
}

// A forked child starts a record of its own.
Record& own_record() {
  Record& record = global<Record>();
  if (record.pid != getpid()) {
    record = {};
    record.pid = getpid();
    record.path = choose_path();
  }
  return record;
}

void add(Names Record::* names, const char* name) {
  Record& record = own_record();
  if ((record.*names).insert(name).second) save(record);
}

}  // namespace

uint64_t process_token() {
  static pid_t pid = 0;
  static uint64_t token = 0;
  if (pid != getpid()) {
    pid = getpid();
    if (getrandom(&token, sizeof token, GRND_NONBLOCK) < 0) token = time(nullptr) * 65599 + pid;
  }
  return token;
}

void record_first_use() { save(own_record()); }

void record_contexts(int count) {
  Record& record = own_record();
  if (count <= record.most_contexts) return;
  record.most_contexts = count;
  save(record);
}

void record_larger_stacks(size_t bytes) {
  Record& record = own_record();
  if (bytes <= record.larger_stacks) return;
  record.larger_stacks = bytes;
  save(record);
}

void record_caveat(Caveat caveat) {
  // Launches come here, so repeats must be cheap. A forked child makes no call that has a caveat.
  static unsigned seen = 0;
  const unsigned bit = 1U << static_cast<unsigned>(caveat);
  if (seen & bit) return;
  seen |= bit;
  add(&Record::caveats, sentence(caveat).c_str());
}

void record_unimplemented(const char* function) { add(&Record::unimplemented, function); }

void record_note(Note list, const char* text) {
  switch (list) {
    case Note::unimplemented: return record_unimplemented(text);
    case Note::caveat: return add(&Record::caveats, text);
    case Note::problem: return add(&Record::problems, text);
    case Note::kept_file: return add(&Record::kept_files, text);
    case Note::assumption: return add(&Record::assumptions, text);
  }
}

void record_assumed(Assumed what, const SizeRange& bytes) {
  Record& record = own_record();
  SizeRange& kept = record.assumed.at(static_cast<size_t>(what));
  if (bytes.size <= kept.size && bytes.most <= kept.most) return;
  kept = {std::max(kept.size, bytes.size), std::max(kept.least, bytes.least),
          std::max(kept.most, bytes.most)};
  save(record);
}

void record_private_table_caller(const char* path, bool is_stripped) {
  if (is_stripped) add(&Record::stripped_callers, path);
  add(&Record::private_table_callers, path);
}

void record_books() noexcept {
  Record& record = global<Record>();
  if (record.pid != getpid()) return;
  record.with_books = true;
  save(record);
}

}  // namespace sim
