#include "analyzer/capture/side_files.h"

#include "analyzer/document/sealed.h"
#include "analyzer/report/world_json.h"
#include "gpumem/format/folder.h"

namespace gpumem::capture {

constexpr std::string_view kRunSchema = "gpumem.run/";
constexpr std::string_view kNvmlSchema = "gpumem.nvml/";

void fields(auto& visit, LeftoverRecord& value) {
  FIELD(pid);
  FIELD(start);
  FIELD(command);
}

void fields(auto& visit, Leftovers& value) {
  FIELD(space);
  FIELD(origin);
  FIELD(processes);
}

void fields(auto& visit, RunRecord& value) {
  FIELD(command);
  FIELD(simulate);
  OMISSIBLE_FIELD(read_backs);
  OMISSIBLE_FIELD(world);
  FIELD(problems);
  FIELD(code);
  FIELD(signal);
  OMISSIBLE_FIELD(stopped);
  OMISSIBLE_FIELD(host);
  OMISSIBLE_FIELD(stopped_pids);
  OMISSIBLE_FIELD(stopped_at);
  OMISSIBLE_FIELD(steps_missed);
  OMISSIBLE_FIELD(leftovers);
}

void fields(auto& visit, AssumedFrame& value) {
  FIELD(function);
  FIELD(file);
  FIELD(line);
}

void fields(auto& visit, Assumption& value) {
  FIELD(assumed);
  FIELD(stack);
}

void fields(auto& visit, AssumedRange& value) {
  FIELD(what);
  FIELD(size);
  FIELD(least);
  FIELD(most);
}

void fields(auto& visit, SimulatorRecord& value) {
  FIELD(gpu);
  FIELD(unimplemented);
  FIELD(caveats);
  FIELD(private_table_callers);
  OMISSIBLE_FIELD(stripped_callers);
  OMISSIBLE_FIELD(problems);
  OMISSIBLE_FIELD(kept_files);
  OMISSIBLE_FIELD(context);
  OMISSIBLE_FIELD(most_contexts);
  OMISSIBLE_FIELD(past_oom);
  OMISSIBLE_FIELD(pid);
  OMISSIBLE_FIELD(assumed);
  OMISSIBLE_FIELD(assumptions);
}

void fields(auto& visit, NvmlSample& value) {
  FIELD(processes);
  FIELD(used);
  FIELD(tracked);
  FIELD(pool_backing);
}

void fields(auto& visit, NvmlDevice& value) {
  FIELD(uuid);
  FIELD(samples);
  FIELD(highest);
  FIELD(failure);
}

void fields(auto& visit, NvmlRecord& value) {
  FIELD(host);
  FIELD(failure);
  FIELD(devices);
}

void check_manifest(const Path& folder) {
  const Path manifest = folder / format::kManifestName;
  if (access(manifest.c_str(), F_OK) != 0 && errno == ENOENT) {
    throw Error("{} is not a gpumem capture: it has no {}", folder.string(), format::kManifestName);
  }
  Document(manifest).require(format::kCaptureSchema, format::kCaptureVersion);
}

RunRecord read_run_record(const Path& path) { return read_sealed<RunRecord>(path, kRunSchema, 1); }

void write_run_record(const Path& folder, std::string_view origin, const RunRecord& record) {
  write_output(folder / fmt::format("run-{}.json", origin), sealed_text(record, kRunSchema, 1));
}

SimulatorRecord read_simulator_record(const Path& path) {
  return read_document<SimulatorRecord>(path, "gpumem.simulator/", 1);
}

NvmlRecord read_nvml_record(const Path& path) try {
  return read_sealed<NvmlRecord>(path, kNvmlSchema, 1);
} catch (const NewerFormat&) {
  throw;
} catch (const Error&) {
  NvmlRecord record;
  record.damaged = true;
  return record;
}

bool write_nvml_record(const Path& folder, std::string_view origin, const NvmlRecord& record) {
  const Path path = folder / fmt::format("nvml-{}.json", origin);
  const std::string part = path.string() + ".part";
  return create_file(part.c_str(), sealed_text(record, kNvmlSchema, 1)) &&
         rename(part.c_str(), path.c_str()) == 0;
}

}  // namespace gpumem::capture
