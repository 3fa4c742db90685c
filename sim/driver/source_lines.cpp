#include "sim/driver/source_lines.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <span>

#include "sim/driver/call.h"
#include "sim/driver/command.h"
#include "sim/driver/record.h"

namespace sim {
namespace {

constexpr size_t deepest_stack = 256;

struct KnownLines : std::map<CodeAddress, SourceLines> {};

CodeAddress code_at(uintptr_t address) {
  struct Search {
    uintptr_t address;
    const char* path;
  } search{address, nullptr};
  const auto visit = [](dl_phdr_info* object, size_t, void* argument) -> int {
    auto& [wanted, path] = *static_cast<Search*>(argument);
    const uintptr_t offset = wanted - object->dlpi_addr;
    for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || offset - segment.p_vaddr >= segment.p_memsz) continue;
      wanted = offset;
      path = object->dlpi_name;
      return 1;
    }
    return 0;
  };
  if (!dl_iterate_phdr(visit, &search)) return {};
  return {*search.path ? search.path : "/proc/" + std::to_string(getpid()) + "/exe",
          search.address};
}

// analyzer/cli/source_lines.cpp describes the answer. It is short if the command failed.
std::vector<SourceLines> ask_for_lines(const std::vector<CodeAddress>& calls) {
  std::vector<std::string> command{"--source-lines"};
  for (const auto& [path, offset] : calls)
    command.insert(command.end(), {path, std::to_string(offset)});
  const std::string answer = output_of_gpumem(command);
  std::vector<SourceLines> all;
  SourceLines lines;
  for (size_t start = 0, end = 0; (end = answer.find('\0', start)) != answer.npos;
       start = end + 1) {
    const std::string entry = answer.substr(start, end - start);
    if (entry.empty()) {
      all.push_back(std::exchange(lines, {}));
    } else {
      lines.push_back({entry.substr(entry.find(' ') + 1),
                       static_cast<int>(std::strtol(entry.c_str(), nullptr, 10))});
    }
  }
  return all;
}

// A function of CPython's stable API, all of whose objects are pointers.
template <class Result = void*, class... Arguments>
Result python(const char* name, Arguments... arguments) {
  void* function = dlsym(RTLD_DEFAULT, name);
  return function ? reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...) : Result();
}

SourceLine line_of_frame(void* frame) {
  void* code = python("PyFrame_GetCode", frame);
  void* name = python("PyObject_GetAttrString", code, "co_filename");
  void* bytes = name ? python("PyUnicode_EncodeFSDefault", name) : nullptr;
  if (!bytes) python<void>("PyErr_Clear");
  SourceLine line{bytes ? python<const char*>("PyBytes_AsString", bytes) : "",
                  python<int>("PyFrame_GetLineNumber", frame)};
  for (void* object : {bytes, name, code}) python<void>("Py_DecRef", object);
  return line;
}

}  // namespace

std::vector<CodeAddress> calls_in_progress() {
  std::vector<uintptr_t> addresses;
  addresses.reserve(deepest_stack);
  const auto visit = [](_Unwind_Context* frame, void* argument) {
    auto& found = *static_cast<std::vector<uintptr_t>*>(argument);
    found.push_back(_Unwind_GetIP(frame) - 1);  // the return address may be on the next line
    return found.size() < deepest_stack ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(visit, &addresses);
  std::vector<CodeAddress> calls(addresses.size());
  std::ranges::transform(addresses, calls.begin(), code_at);
  return calls;
}

SourceLines native_lines(const std::vector<CodeAddress>& calls) {
  std::vector<CodeAddress> unknown = calls;
  locked([&] {
    std::erase_if(unknown, [](const auto& call) { return global<KnownLines>().contains(call); });
  });
  std::vector<SourceLines> answers;
  if (!unknown.empty()) answers = ask_for_lines(unknown);
  SourceLines lines;
  locked([&] {
    if (answers.size() != unknown.size()) {
      record_note(Note::problem,
                  "--read-back could not be followed: a process could not start gpumem to find the "
                  "lines of its stack");
      answers.assign(unknown.size(), {});
    }
    KnownLines& known = global<KnownLines>();
    for (size_t i = 0; i < unknown.size(); ++i) known.try_emplace(unknown[i], answers[i]);
    for (const CodeAddress& call : calls)
      lines.insert(lines.end(), known[call].begin(), known[call].end());
  });
  return lines;
}

SourceLines python_lines(const std::vector<CodeAddress>& calls) {
  const auto calls_directly = [](const CodeAddress& call) {
    return std::ranges::any_of(
        std::initializer_list<const char*>{"/cupy_backends/", "/cuda/bindings/", "/libffi"},
        [&](const char* mark) { return call.first.find(mark) != std::string::npos; });
  };
  if (std::ranges::none_of(calls, calls_directly) || !python<int>("Py_IsInitialized")) return {};
  void* thread = python("PyGILState_GetThisThreadState");
  if (!thread) return {};
  SourceLines lines;
  const int before = python<int>("PyGILState_Ensure");
  for (void* frame = python("PyThreadState_GetFrame", thread); frame;) {
    lines.push_back(line_of_frame(frame));
    python<void>("Py_DecRef", std::exchange(frame, python("PyFrame_GetBack", frame)));
  }
  python<void>("PyGILState_Release", before);
  return lines;
}

}  // namespace sim
