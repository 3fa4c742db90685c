#include "analyzer/capture/summary.h"

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/capture/digest_file.h"
#include "analyzer/capture/record_reader.h"
#include "gpumem/base/files.h"
#include "gpumem/format/folder.h"
#include "gpumem/format/layers.h"
#include "gpumem/format/summary.h"

namespace gpumem::capture {
namespace {

using format::Bytes;
using format::RecordType;

constexpr size_t kLargestSummary = size_t{4} << 30;
constexpr size_t kLongestProcessRecord = size_t{8} << 20;

// Returns the offset at which the readable records end.
uint64_t read_records(Bytes file, uint64_t end, Summary& summary) {
  uint64_t offset = sizeof(format::SummaryHeader);
  std::vector<Bytes> latest_pool_failures;
  for (bool first = true; offset < end; first = false) {
    const auto header = read_at<format::RecordHeader>(file, offset);
    if (!header || first != (header->type == RecordType::process)) break;
    const uint64_t open_start = sizeof *header + format::padded(header->sealed_size);
    if (open_start > header->size || header->size > file.size() - offset) break;
    const Bytes record = file.subspan(offset, header->size);
    const Bytes sealed = record.subspan(sizeof *header, header->sealed_size);
    if (header->checksum != header->expected_checksum(sealed) ||
        !read_record(header->type, sealed, record.subspan(open_start), summary)) {
      break;
    }
    if (header->type == RecordType::latest_pool_failure)
      latest_pool_failures.push_back(record.subspan(open_start));
    offset += header->size;
  }
  for (const Bytes open : latest_pool_failures) {
    if (!read_latest_pool_failure(open, summary)) return offset - 1;
  }
  std::ranges::stable_sort(summary.pool_failures, {}, &PoolFailure::events);
  return offset;
}

bool read_checkpoint(Bytes file, uint64_t offset, Summary& summary) {
  if (offset == 0) return true;
  const auto header = read_at<format::CheckpointHeader>(file, offset);
  if (!header || header->size > file.size() - offset - sizeof *header) return false;
  const Bytes totals = file.subspan(offset + sizeof *header, header->size);
  if (format::checksum(totals) != header->checksum || !summary.decode_totals(totals)) return false;
  summary.checkpoint.assign(totals.begin(), totals.end());
  return true;
}

void explain_losses(uint64_t lost, Summary& summary) {
  if ((lost & format::kLostRecords) != 0) lost |= format::kLostEvents;
  for (const format::Loss loss :
       {format::kLostEvents, format::kLostMemory, format::kLostReentrant}) {
    if ((lost & loss) != 0) summary.problems.emplace_back(explain(loss));
  }
}

// So that PyTorch's steps are not added to a scope of the program's own.
void keep_steps_apart(Summary& summary) {
  const auto is_step = [](const ScopeRecord& scope) {
    return scope.parent == format::ScopeId::none && scope.name == format::kStepName;
  };
  if (std::ranges::count_if(summary.scopes, is_step) < 2) return;
  for (ScopeRecord& scope : summary.scopes) {
    if (is_step(scope) && scope.is_inferred) scope.name = "pytorch step";
  }
}

// Whether all of it was readable.
bool parse(const Path& path, Bytes file, Summary& summary) {
  const auto signature = read_at<format::Signature>(file, 0);
  const bool ours = signature && format::kSummarySignature.same_kind(*signature);
  if (ours && signature->version > format::kSummarySignature.version) {
    throw NewerFormat(path, signature->version, format::kSummarySignature.version);
  }
  const auto header = read_at<format::SummaryHeader>(file, 0);
  if (!ours || !header) throw Error("{} is damaged: it does not begin as a summary", path.string());

  summary.knows_holders = signature->version > 1;
  summary.knows_layers = signature->version > 2;
  summary.may_be_packed = signature->version > 3;
  bool whole = true;
  const auto load = [&](const format::GuardedWord& word, uint64_t otherwise) {
    whole &= word.load().has_value();
    return word.load().value_or(otherwise);
  };
  const uint64_t used = load(header->used, file.size());
  const uint64_t end = read_records(file, used, summary);
  if (end == sizeof *header)
    throw Error("{} is damaged: it does not name its process", path.string());

  keep_steps_apart(summary);
  summary.first_segment = load(header->first_segment, 1);
  summary.last_segment = load(header->last_segment, 0);
  if (const uint64_t time = load(header->end_time, 0))
    summary.end_time = summary.start_time + time - 1;
  if (const uint64_t code = load(header->exit_code, 0)) summary.exit_code = (code - 1) & 0xff;
  explain_losses(load(header->lost, 0), summary);
  const bool has_checkpoint = read_checkpoint(file, load(header->checkpoint, 0), summary);
  return whole && has_checkpoint && end == used;
}

// From the last back, as far as they are still there. False if even that one has been dropped.
bool hold_segments(Summary& summary) {
  HeldSegments& held = summary.held_segments.emplace();
  for (uint64_t number = summary.last_segment;
       number >= std::max<uint64_t>(summary.first_segment, 1); --number) {
    if (held.hold(number, format::segment_path(summary.stem.c_str(), number).c_str())) continue;
    if (number == summary.last_segment) return false;
    if (errno == ENOENT) summary.first_segment = number + 1;
    break;
  }
  return true;
}

// False if a live process has gone on, so that the digest does not fit the segments that are held.
bool add_digest(Summary& summary) {
  if (summary.first_segment > 1) summary.digest = read_digest(summary.stem);
  const Digest* digest = summary.digest.get();
  if (!summary.held_segments || digest == nullptr || digest->state != format::DigestState::kept)
    return true;
  for (const format::KeptStretch& stretch : digest->spared) {
    for (uint64_t number = stretch.first_segment; number <= stretch.last_segment; ++number) {
      const Text path = format::segment_path(summary.stem.c_str(), number);
      if (!summary.held_segments->hold(number, path.c_str())) return false;
    }
  }
  return digest->rest.first_segment <= summary.last_segment;
}

}  // namespace

uint64_t Summary::launches_on(format::Account device) const {
  uint64_t count = 0;
  for (const LaunchRecord& record : launches) count += record.device == device ? record.count : 0;
  return count;
}

std::vector<PoolFailure> Summary::refusals() const {
  std::vector<PoolFailure> found;
  std::ranges::copy_if(pool_failures, std::back_inserter(found), &PoolFailure::is_refusal);
  return found;
}

std::optional<format::Totals> Summary::decode_totals(Bytes bytes) const {
  format::Totals totals;
  totals.start(start_time);
  for (const SiteRecord& site : sites) {
    if (totals.add_site(site.account) == format::SiteId::none) throw std::bad_alloc();
  }
  for (size_t index = 0; index < scopes.size(); ++index) {
    if (!totals.add_scope()) throw std::bad_alloc();
  }
  if (!bytes.empty() && !totals.decode(bytes)) return std::nullopt;
  // The analyses take it that an account which was used has a site.
  for (format::Account account = 0; account < format::kAccounts; ++account) {
    const auto site = site_kinds.lower_bound({account, {}});
    const format::Counters& counters = totals.counters(account);
    const bool was_used = (counters.current | counters.peak | counters.allocations |
                           counters.frees | counters.failures) != 0;
    if (was_used && (site == site_kinds.end() || site->first != account)) return std::nullopt;
  }
  return totals;
}

bool is_being_written(const Path& path) {
  const File file(path.c_str(), O_RDONLY | O_NONBLOCK);
  return file && has_live_writer(file.descriptor());
}

std::optional<Summary> read_process_record(const Path& path) {
  constexpr size_t kStart = sizeof(format::SummaryHeader);
  Vec<char> bytes;
  const auto read_start = [&](size_t size) {
    read_file(path.c_str(), bytes, kStart + size);
    return format::as_bytes(bytes);
  };
  const auto header =
      read_at<format::RecordHeader>(read_start(sizeof(format::RecordHeader)), kStart);
  Summary summary;
  if (!header || header->size > kLongestProcessRecord ||
      read_records(read_start(header->size), kStart + 1, summary) == kStart)
    return std::nullopt;
  return summary;
}

Summary read_summary(const Path& path) {
  // A live process may change the file under the read, and then a second read is whole.
  for (int attempts_left = 10;; --attempts_left) {
    Summary summary;
    summary.stem = Path(path).replace_extension().string();
    const bool live = is_being_written(path);
    Vec<char> bytes;
    if (!read_file(path.c_str(), bytes, kLargestSummary)) {
      throw Error("cannot read {}: {}", path.string(), errno_text());
    }
    const bool whole = parse(path, format::as_bytes(bytes), summary);
    summary.running = live && !summary.end_time;
    const bool is_held = !live || hold_segments(summary);
    const bool fits = add_digest(summary);
    if (live && !(whole && is_held && fits) && attempts_left > 0) continue;
    if (!whole) summary.problems.emplace_back("its summary is damaged or cut short");
    return summary;
  }
}

}  // namespace gpumem::capture
