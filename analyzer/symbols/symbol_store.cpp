#include "analyzer/symbols/symbol_store.h"

#include "analyzer/base/progress.h"
#include "analyzer/capture/zstd_frame.h"
#include "analyzer/document/sealed.h"
#include "analyzer/render/site_json.h"
#include "analyzer/symbols/elf_file.h"
#include "gpumem/format/folder.h"

namespace gpumem::symbols {

constexpr std::string_view kSchema = "gpumem.symbols/";

struct SavedAddress {
  std::string module;
  uint64_t offset = 0;
  std::vector<report::Frame> frames;
};

struct SavedSymbols {
  std::vector<SavedAddress> addresses;
};

void fields(auto& visit, SavedAddress& value) {
  FIELD(module);
  FIELD(offset);
  FIELD(frames);
}

void fields(auto& visit, SavedSymbols& value) { FIELD(addresses); }

namespace {

std::string key_of(const capture::ModuleRecord& module) {
  if (!module.build_id.empty()) return module.build_id;
  return fmt::format("{:08x}-{}-{}", format::checksum(format::as_bytes(module.path)), module.size,
                     module.changed);
}

// A debug file may turn up later, and say more.
int detail_of(const std::vector<report::Frame>& frames) {
  return frames.empty() ? 0 : frames[0].file ? 2 : 1;
}

void save(const std::vector<Path>& folders, const SavedSymbols& symbols) {
  const std::string name = fmt::format("symbols-{}.zst", format::random_nonce().view());
  const std::vector<uint8_t> frame =
      capture::frame_of(format::as_bytes(sealed_text(symbols, kSchema, 1)));
  const std::string text(frame.begin(), frame.end());
  for (const Path& folder : folders) {
    try {
      write_output(folder / name, text);
    } catch (const Error&) {
      continue;  // a capture that we may only read still gets its report
    }
  }
}

Document unpacked(const Path& path) {
  std::vector<uint8_t> text;
  if (!capture::read_frame(format::as_bytes(read_text(path, kLargestDocument)), kLargestDocument,
                           text))
    throw Error("{} is damaged", path.string());
  return {path, std::string(text.begin(), text.end())};
}

}  // namespace

SymbolStore::SymbolStore(const capture::Capture& capture) {
  for (const Path& folder : capture.folders) load(folder);

  std::map<std::string, std::pair<const capture::ModuleRecord*, std::set<uint64_t>>> wanted;
  for (const capture::Summary& process : capture.processes) {
    std::vector<std::set<uint64_t>*> offsets;
    for (const capture::ModuleRecord& module : process.modules) {
      auto& [record, own] = wanted[key_of(module)];
      record = &module;
      offsets.push_back(&own);
    }
    for (const auto& stack : process.stacks) {
      for (const capture::FrameRecord frame : stack.native) {
        if (frame.module != 0) offsets[frame.module - 1]->insert(frame.offset);
      }
    }
  }

  SavedSymbols learned;
  Progress progress("looking up names");
  size_t done = 0;
  for (const auto& [key, request] : wanted) {
    progress.show(done++, wanted.size());
    for (auto& [offset, frames] : look_up(*request.first, request.second)) {
      learned.addresses.push_back({key, offset, std::move(frames)});
    }
  }
  if (!learned.addresses.empty()) save(capture.folders, learned);
}

void SymbolStore::load(const Path& folder) {
  for (const std::string& name : names_in(folder)) {
    const bool is_packed = format::matches(format::kSymbolFiles, name.c_str());
    if (!is_packed && !format::matches(format::kPlainSymbolFiles, name.c_str())) continue;
    try {
      const Document document = is_packed ? unpacked(folder / name) : Document(folder / name);
      for (SavedAddress& saved : read_sealed<SavedSymbols>(document, kSchema, 1).addresses) {
        std::vector<report::Frame>& known = modules_[saved.module][saved.offset];
        if (detail_of(saved.frames) > detail_of(known)) known = std::move(saved.frames);
      }
    } catch (const Error&) {
      continue;  // what it held is looked up again, or said to be missing
    }
  }
}

SymbolStore::Names SymbolStore::look_up(const capture::ModuleRecord& module,
                                        const std::set<uint64_t>& offsets) {
  Names& known = modules_[key_of(module)];
  const bool complete =
      std::ranges::all_of(offsets, [&](uint64_t offset) { return known.contains(offset); });
  const bool has_lines =
      std::ranges::any_of(known, [](const auto& entry) { return detail_of(entry.second) == 2; });
  if (complete && has_lines) return {};

  Names learned;
  const std::unique_ptr<ElfFile> file = ElfFile::find(module);
  if (!file && !complete && !module.path.empty()) missing_.insert(module.path);
  if (!file) return learned;
  for (const uint64_t offset : offsets) {
    // A return address may belong to the next line, or the next function.
    std::vector<report::Frame> frames = file->frames_at(offset - 1);
    if (known.contains(offset) && detail_of(frames) <= detail_of(known[offset])) continue;
    learned[offset] = known[offset] = std::move(frames);
  }
  return learned;
}

const report::Stack& SymbolStore::frames(const capture::Summary& process,
                                         capture::FrameRecord frame) const {
  if (std::exchange(asked_, &process) != &process) given_.assign(process.modules.size() + 1, {});
  report::Stack& frames = given_[frame.module][frame.offset];
  if (frames.empty()) frames = name(process, frame);
  return frames;
}

report::Stack SymbolStore::name(const capture::Summary& process, capture::FrameRecord frame) const {
  if (frame.module == 0) return {{"(code made at run time)", {}, {}, {}}};
  const capture::ModuleRecord& module = process.modules[frame.module - 1];
  const Names& names = modules_.at(key_of(module));
  const auto found = names.find(frame.offset);
  std::vector<report::Frame> frames =
      found != names.end() ? found->second : std::vector<report::Frame>();
  if (frames.empty()) frames.emplace_back();
  report::Stack named;
  for (report::Frame& each : frames) {
    if (each.function.empty())
      each.function = fmt::format("{}+{:#x}", module.name, frame.offset - 1);
    each.library = module.name;
    named.push_back(each);
  }
  return named;
}

}  // namespace gpumem::symbols
