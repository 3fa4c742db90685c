#include "analyzer/render/json.h"

#include "analyzer/render/stack_json.h"
#include "analyzer/report/world_json.h"
#include "gpumem/base/files.h"

// In the namespace of the types, where the encoder looks for their fields.
namespace gpumem::report {

void fields(auto& visit, Exit& value) {
  FIELD(code);
  FIELD(signal);
}

void fields(auto& visit, AssumedSize& value) {
  FIELD(what);
  FIELD(size);
  FIELD(least);
  FIELD(most);
}

void fields(auto& visit, Simulated& value) {
  FIELD(gpu);
  FIELD(caveats);
  OMISSIBLE_FIELD(context);
  OMISSIBLE_FIELD(past_oom);
  OMISSIBLE_FIELD(world);
  OMISSIBLE_FIELD(assumed);
  OMISSIBLE_FIELD(verdict);
}

void fields(auto& visit, Memory& value) {
  FIELD(num_bytes);
  FIELD(num_bytes_in_gpu);
  FIELD(num_data_buffers);
  FIELD(num_tensors);
}

void fields(auto& visit, Level& value) {
  FIELD(current);
  FIELD(peak);
  OMISSIBLE_FIELD(peak_bounds);
}

void fields(auto& visit, AfterWarmup& value) {
  FIELD(warmup);
  FIELD(peak);
  OMISSIBLE_FIELD(peak_bounds);
  OMISSIBLE_FIELD(at_peak);
}

void fields(auto& visit, PinnedSegment& value) {
  FIELD(size);
  FIELD(free);
  FIELD(holders);
}

void fields(auto& visit, Fragmentation& value) {
  FIELD(reserved);
  FIELD(in_use);
  FIELD(largest_free);
  FIELD(pinned);
}

void fields(auto& visit, PoolFailure& value) {
  FIELD(verdict);
  FIELD(requested);
  FIELD(outside);
  OMISSIBLE_FIELD(device_free);
  fields(visit, static_cast<Fragmentation&>(value));
}

void fields(auto& visit, PoolShare& value) {
  FIELD(reserved_peak);
  FIELD(outside_peak);
  FIELD(outside);
  FIELD(fragmentation);
}

void fields(auto& visit, InUse& value) {
  FIELD(source);
  FIELD(current);
  FIELD(peak);
  OMISSIBLE_FIELD(peak_bounds);
  FIELD(at_peak);
  FIELD(at_exit);
  FIELD_GROUP(share, reserved_peak);
  OMISSIBLE_FIELD(after_warmup);
}

void fields(auto& visit, Library& value) {
  FIELD(library);
  FIELD(at_peak);
  FIELD(peak);
  FIELD(leaked);
  FIELD(largest);
}

void fields(auto& visit, LoopGrowth& value) {
  FIELD(growth_steps);
  FIELD(growth_per_step);
  FIELD(growing);
}

void fields(auto& visit, KvCache& value) {
  FIELD(peak);
  FIELD(at_peak);
  FIELD(outside_pool);
  FIELD(bytes_per_token);
}

void fields(auto& visit, Advice& value) {
  FIELD(kind);
  FIELD(message);
  FIELD(device);
  OMISSIBLE_FIELD(host);
  FIELD(figure);
  FIELD(saves);
  FIELD(cost);
  FIELD(site);
}

void fields(auto& visit, Plan& value) {
  FIELD(items);
  FIELD(saves);
  FIELD(needs);
  FIELD(fits);
}

void fields(auto& visit, Tensor& value) {
  FIELD(name);
  FIELD(dtype);
  FIELD(shape);
  FIELD(type);
  FIELD(layer);
  FIELD(site);
}

void fields(auto& visit, Outlook& value) {
  FIELD(needs);
  OMISSIBLE_FIELD(plan);
  OMISSIBLE_FIELD(tensors);
}

void fields(auto& visit, DeviceDetail& value) {
  OMISSIBLE_FIELD(unlimited_capacity);
  FIELD(memory_growth);
  FIELD(memory_growth_evidence);
  FIELD(at_peak);
  FIELD(leaks);
  OMISSIBLE_FIELD(at_end);
  OMISSIBLE_FIELD(after_warmup);
  FIELD(growth_per_step);
  FIELD(growing);
  OMISSIBLE_FIELD(growth_steps);
  OMISSIBLE_FIELD(growth_doubt);
  OMISSIBLE_FIELD(also_growing);
  FIELD(in_use);
  OMISSIBLE_FIELD(by_type);
  OMISSIBLE_FIELD(kv_cache);
  FIELD_GROUP(outlook, needs);
  OMISSIBLE_FIELD(libraries);
}

void fields(auto& visit, SnapshotTrace& value) {
  FIELD(trace);
  FIELD(sizes);
  FIELD(reserved_at_start);
  FIELD(in_use_at_start);
  FIELD(peak_of_blocks);
}

void fields(auto& visit, Device& value) {
  FIELD(device);
  OMISSIBLE_FIELD(host);
  FIELD(uuid);
  FIELD(name);
  FIELD(capacity);
  FIELD(current);
  FIELD(peak);
  FIELD(peak_bounds);
  FIELD(allocations);
  FIELD(frees);
  FIELD(failed_allocations);
  FIELD(launches);
  OMISSIBLE_FIELD(snapshot);
  FIELD_GROUP(detail, at_peak);
}

void fields(auto& visit, OwnMemory& value) {
  FIELD(memory);
  FIELD(peak);
  FIELD(cached);
  FIELD(at_peak);
  FIELD(leaks);
}

void fields(auto& visit, Process& value) {
  FIELD(host);
  FIELD(pid);
  FIELD(rank);
  FIELD(command);
  FIELD(devices);
  OMISSIBLE_FIELD(other_memory);
}

void fields(auto& visit, FailedProcess& value) {
  FIELD(host);
  FIELD(pid);
  FIELD(command);
  FIELD(code);
}

void fields(auto& visit, Leftover& value) {
  FIELD(pid);
  FIELD(command);
}

void fields(auto& visit, Kernel& value) {
  FIELD(name);
  FIELD(device);
  OMISSIBLE_FIELD(host);
  FIELD(launches);
}

void fields(auto& visit, ScopeLevel& value) {
  FIELD(peak);
  FIELD(net);
}

void fields(auto& visit, Scope& value) {
  FIELD(name);
  FIELD(device);
  OMISSIBLE_FIELD(host);
  FIELD(calls);
  FIELD(peak);
  FIELD(net);
  FIELD(in_use);
}

void fields(auto& visit, Layer& value) {
  FIELD(name);
  FIELD(type);
  FIELD(device);
  OMISSIBLE_FIELD(host);
  layer_fields(visit, value.bytes);
}

void fields(auto& visit, Steps& value) {
  FIELD(scope);
  FIELD(count);
}

void fields(auto& visit, OtherMemory& value) {
  FIELD(memory);
  FIELD(at_peak);
  FIELD(leaks);
  FIELD(growth_per_step);
  FIELD(growing);
  OMISSIBLE_FIELD(growth_steps);
  OMISSIBLE_FIELD(growth_doubt);
  OMISSIBLE_FIELD(also_growing);
}

void fields(auto& visit, OutOfMemory& value) {
  FIELD(device);
  OMISSIBLE_FIELD(host);
  FIELD(pid);
  FIELD(rank);
  FIELD(requested);
  FIELD(recovered);
  FIELD(library);
  FIELD(scope);
  FIELD(stack);
  FIELD(holders);
  OMISSIBLE_FIELD(in_use_holders);
  OMISSIBLE_FIELD(pool);
}

void fields(auto& visit, RunDetail& value) {
  FIELD(stopped);
  FIELD(steps);
  FIELD(scopes);
  OMISSIBLE_FIELD(layers);
  FIELD(other_memory);
  FIELD(out_of_memory);
}

void fields(auto& visit, Untracked& value) {
  FIELD(device);
  OMISSIBLE_FIELD(host);
  FIELD(used);
  FIELD(tracked);
  FIELD(pool_backing);
  FIELD(remainder);
  FIELD(processes);
  FIELD(samples);
  FIELD(why_unknown);
}

void fields(auto& visit, Finding& value) {
  FIELD(kind);
  FIELD(message);
  OMISSIBLE_FIELD(stack);
}

void fields(auto& visit, Report& value) {
  FIELD(command);
  FIELD(exit);
  FIELD(simulated);
  FIELD(unreliable);
  FIELD(reasons);
  FIELD(memory);
  FIELD(devices);
  FIELD(managed);
  FIELD(pinned);
  FIELD(imported);
  FIELD(processes);
  OMISSIBLE_FIELD(failed_processes);
  OMISSIBLE_FIELD(left_running);
  FIELD(kernels);
  FIELD_GROUP(detail, out_of_memory);
  OMISSIBLE_FIELD(nvidia_smi);
  FIELD(findings);
  OMISSIBLE_FIELD(advice);
  OMISSIBLE_FIELD(advised);
}

}  // namespace gpumem::report

namespace gpumem::render {

using report::Report;

constexpr std::string_view kSchema = "gpumem.report/";
constexpr std::string_view kCompactSchema = "gpumem.compact-report/";
constexpr int kVersion = 1;

namespace {

// With a table, a stack is written as its number there.
void write_report(const Report& report, Syntax syntax, StackNumbers* table, const Writer& write) {
  ValueWriter out(syntax, write);
  begin_document(out, report, table != nullptr ? kCompactSchema : kSchema, kVersion,
                 StackWriter{table});
  if (table != nullptr) table->write(out);
  out.close();
}

}  // namespace

void write_json(const Report& report, const Writer& write) {
  write_report(report, Syntax::json, nullptr, write);
}

void write_yaml(const Report& report, const Writer& write) {
  write_report(report, Syntax::yaml, nullptr, write);
}

void write_compact(const Report& report, const Writer& write) {
  StackNumbers table;
  write_report(report, Syntax::json_on_one_line, &table, write);
}

std::string to_json(const Report& report) {
  return written_text([&](const Writer& write) { write_json(report, write); });
}

bool is_report(const Document& document) {
  return document.is_a(kSchema, kVersion) || document.is_a(kCompactSchema, kVersion);
}

Report read_report(const Path& path) {
  const auto refuse = [](const Document& other) { other.require(kSchema, kVersion); };
  return read_report_or(path, refuse).value_or(Report());
}

std::optional<Report> read_report_or(const Path& path,
                                     const std::function<void(const Document&)>& read_other) {
  StackReader stacks;
  const Document document(path, {{kSchema, kCompactSchema}, stacks.shrinker()});
  if (!is_report(document)) {
    read_other(document);
    return std::nullopt;
  }
  const std::string root = path.string() + ": $";
  if (document.is_a(kCompactSchema, kVersion)) stacks.read_table(document.json(), {root});
  Report report;
  decode_json(document.json(), report, {root}, stacks);
  return report;
}

bool is_report_file(const Path& path) {
  const std::string start = fmt::format("{{\n  \"schema\": \"{}", kSchema);
  Vec<char> bytes;
  return read_file(path.c_str(), bytes, start.size()) && view(bytes) == start;
}

}  // namespace gpumem::render
