#include "shim/record/recorder.h"

#include "gpumem/format/staging.h"
#include "shim/base/guest.h"

namespace gpumem::shim {

using format::Encoder;
using format::RecordType;
namespace records = format::record;

namespace {

// Without a log, a killed process loses at most this many events.
constexpr uint64_t kEventsBetweenCheckpoints = 1 << 14;
constexpr uint64_t kCacheLine = 64;

}  // namespace

Recorder::Recorder() : start_time_(clock_.now()) { totals_.start(start_time_); }

void Recorder::open(const Settings& settings) {
  const KeepThreadState keep_thread_state;
  opened_ = true;
  if (!settings.records) return;
  write_all(STDERR_FILENO, settings.complaints.view());
  max_capture_ = settings.max_capture;
  printer_.configure(settings.placement_file);
  destination_ = Destination::claim(settings);
  const char* stem = destination_.stem.c_str();
  if (!destination_.stem.empty() && summary_.open(stem, describe_process(settings, start_time_))) {
    log_.configure(stem);
    if (settings.advises) keeper_.need();
    logging_ = appending_ = true;
    append_early_records();
  } else {
    warn_once(Text::format("cannot record in %s: %m; the program runs on without a capture",
                           settings.output.c_str()));
    destination_.mark_lost(settings);
  }
  if (!publisher_.open(destination_.nonce.c_str(), summary_.path().c_str())) {
    const Text message = Text::format(
        "cannot publish live counters in %s: %m; `gpumem info`, the other live commands and "
        "--steps will not work",
        format::kSharedFolder);
    warn_once(message);
    finding(FindingKind::no_live_counters, message.view());
  }
}

void Recorder::append_early_records() {
  if (!early_records_.ok()) {
    lose(format::kLostRecords);
    appending_ = logging_ = false;
  }
  for (format::Decoder in(early_records_.bytes()); in.remaining() > 0;) {
    const auto type = static_cast<RecordType>(in.number());
    append(type, Encoder().raw(in.block()));
  }
  early_records_ = {};
  if (totals_.events() > 0) make_room();
}

void Recorder::set_devices(std::span<const format::DeviceIdentity> devices, uint64_t limit) {
  for (size_t index = 0; index < devices.size(); ++index) {
    uint64_t& capacity = (devices_[index] = devices[index]).capacity;
    if (capacity > limit) unlimited_capacities_[index] = std::exchange(capacity, limit);
  }
  publisher_.publish({devices_, devices.size()});
}

void Recorder::use_device(format::Account device) {
  if (!format::is_device(device) || (used_devices_ >> device & 1) != 0) return;
  used_devices_ |= uint64_t{1} << device;
  const format::DeviceIdentity& identity = devices_[device];
  append(records::Device{device, identity.name,
                         identity.has_uuid() ? format::Bytes(identity.uuid) : format::Bytes(),
                         identity.capacity, unlimited_capacities_[device], threads_[device]});
}

void Recorder::context(format::Account device, Caller caller) {
  if (!format::is_device(device) || !contexts_.emplace(key_of({{device, {}}, caller})).second)
    return;
  use_device(device);
  append(records::Context{device, caller.stack, caller.scope});
}

format::SiteId Recorder::add_site(const Site& site) {
  if (site.place.account >= format::kAccounts) {
    problem("memory was allocated on a device that could not be identified");
    return format::SiteId::none;
  }
  const bool has_caller =
      site.caller.stack != format::StackId::none || site.caller.scope != format::ScopeId::none;
  if (has_caller && !has_room_for_names())
    return this->site({site.place, {}, site.role, site.maker});
  const format::SiteId id =
      sites_.push(site) ? totals_.add_site(site.place.account) : format::SiteId::none;
  if (id == format::SiteId::none) {
    sites_.truncate(totals_.sites().size());
    lose(format::kLostMemory);
    return id;
  }
  use_device(format::device_of(site.place.account));
  const records::Site record{site.place.account, site.place.kind, site.caller.stack,
                             site.caller.scope,  site.role,       site.maker};
  append(record);
  keeper_.add_site(record);
  site_ids_.set(key_of(site), id);
  return id;
}

bool Recorder::note_no_room() {
  if (!std::exchange(is_full_, true)) {
    // Not as a finding(), of which there may have been too many: gates depend on this one.
    append(records::Finding{
        name_of(FindingKind::too_many_sites),
        "its stacks and names have taken their share of --max-capture, so later stacks, "
        "scopes, layers and kernels were not told apart; raise that limit"});
  }
  return false;
}

bool Recorder::add_scope(format::ScopeId parent, std::string_view name, format::StepRank rank,
                         bool is_inferred) {
  if (!totals_.add_scope()) return false;
  ++scopes_;
  keeper_.need();
  append(records::Scope{parent, name, rank, is_inferred});
  return true;
}

void Recorder::place(const format::Placement& entry) {
  // Without a record of the device, the analyzer could not say which card it is.
  use_device(entry.device);
  if (entry.operation == format::Operation::copy) use_device(entry.from);
  if (entry.bytes != 0 && entry.operation != format::Operation::allocation) use_device(entry.to);
  uint8_t payload[format::Placement::kLongest];
  size_t size = 0;
  entry.encode([&](uint8_t byte) { payload[size++] = byte; });
  write_rare({format::EventType::placement, {}, clock_.now(), 0, 0, {payload, size}});
  const bool named = entry.operation == format::Operation::kernel ||
                     entry.operation == format::Operation::framework_operator;
  if (!printer_.print(entry, named ? kernels_[entry.what] : "")) {
    finding(FindingKind::placement_not_printed,
            "some placement lines could not be written as they happened; `gpumem report --format "
            "placement` has them");
  }
}

void Recorder::look_around() {
  constexpr uint64_t kRest = 1'000'000;
  if (!appending_ || clock_.now() < next_look_) return;
  const KeepThreadState keep_thread_state;
  // So that a burst of failures looks once, a sighting holds for a moment.
  next_look_ = clock_.now() + kRest;
  format::for_each_shared_name([&](format::SharedName name, const char* path) {
    if (name.user != geteuid() || name.pid == getpid()) return;
    const File file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (!file || !has_live_writer(file.descriptor())) return;
    const char* nonce = std::strrchr(path, '-') + 1;
    const auto [word, is_new] = sightings_.emplace(std::strtoull(nonce, nullptr, 16));
    if (is_new && has_room_for_names())
      *word =
          reinterpret_cast<format::GuardedWord*>(append(records::Sighting{nonce}, sizeof **word));
    if (word != nullptr && *word != nullptr) (*word)->store(next_look_ - start_time_);
  });
}

std::optional<uint32_t> Recorder::kernel(std::string_view name) {
  if (!kernels_.find(name) && !has_room_for_names()) name = kOtherKernels;
  const auto kernel = kernels_.intern(name);
  if (!kernel) return std::nullopt;
  if (kernel->added) append(records::Kernel{name});
  return kernel->id;
}

format::GuardedWord* Recorder::launch_counter(uint32_t kernel, format::Account device) {
  use_device(device);
  has_launched_ = true;
  // A whole cache line, so that two threads' counters never share one.
  uint8_t* open = append(records::Launches{kernel, device}, kCacheLine);
  return reinterpret_cast<format::GuardedWord*>(open);
}

void Recorder::add_pool(format::Account device, format::Pool pool) {
  named_pools_[device] |= 1 << static_cast<int>(pool);
  append(records::ReportingPool{device, name_of(pool)});
}

void Recorder::pool_bound(format::Account device, uint64_t bytes) {
  format::GuardedWord*& word = pool_bounds_[device];
  if (word == nullptr) {
    word = reinterpret_cast<format::GuardedWord*>(append(records::PoolBound{device}, sizeof *word));
  }
  if (word != nullptr && appending_ && word->load().value_or(0) < bytes) word->store(bytes);
}

void Recorder::pool_failure(format::Account device, uint64_t size, Caller caller) {
  // The summary is never thinned, and a server may go on failing for weeks.
  constexpr uint64_t kMost = 1000;
  const uint64_t failures = totals_.sum(&format::Counters::failures);
  const bool is_refusal = std::exchange(failures_at_pool_failure_, failures) == failures;
  const records::PoolFailure failure{device,   size,         totals_.events(),
                                     failures, caller.stack, caller.scope};
  keeper_.note_pool_failure();
  if (++pool_failures_ <= kMost) {
    append(failure);
    return;
  }
  records::LatestPoolFailure*& latest = latest_pool_failures_[is_refusal ? 1 : 0];
  if (latest == nullptr) {
    latest = reinterpret_cast<records::LatestPoolFailure*>(
        append(RecordType::latest_pool_failure, {}, sizeof *latest));
  }
  if (latest != nullptr && appending_) latest->store(failure, is_refusal);
}

void Recorder::read_back(format::StackId stack) {
  if (read_backs_.emplace(static_cast<uint32_t>(stack)).second) append(records::ReadBack{stack});
}

bool Recorder::is_new_note(std::string_view sentence) {
  const auto note = notes_.intern(sentence);
  return note && note->added && note->id < kMostNotes;
}

void Recorder::problem(std::string_view sentence) {
  // The first always gets through, however many findings came before it.
  const bool first = live().unreliable.exchange(1) == 0;
  if (!is_new_note(sentence) && !first) return;
  append(records::Problem{sentence});
  add_reason(sentence);
}

void Recorder::add_reason(std::string_view sentence) {
  if (reason_count_ == kMostNotes || std::count(reasons_, reasons_ + reason_count_, sentence) > 0)
    return;
  reason_texts_[reason_count_] = Text(sentence);
  reasons_[reason_count_] = reason_texts_[reason_count_].c_str();
  ++reason_count_;
}

std::span<const char* const> Recorder::reasons() {
  for (const format::Loss loss : {format::kLostMemory, format::kLostReentrant}) {
    if ((lost_ & loss) != 0) add_reason(explain(loss));
  }
  return {reasons_, reason_count_};
}

void Recorder::finding(FindingKind kind, std::string_view sentence) {
  if (is_new_note(sentence)) append(records::Finding{name_of(kind), sentence});
}

uint8_t* Recorder::append(RecordType type, const Encoder& sealed, uint64_t open_size) {
  if (!opened_) early_records_.id(type).block(sealed);
  if (!appending_) return nullptr;
  const KeepThreadState keep_thread_state;
  uint8_t* open = summary_.append(type, sealed, open_size);
  if (open == nullptr) {
    lose(format::kLostRecords);
    appending_ = logging_ = false;
    log_.close_segment();
  }
  return open;
}

void Recorder::mark_lost(format::Loss loss) {
  const uint64_t lost = lost_ |= loss;
  if (summary_.is_open()) summary_.header().lost.store(lost);
  // A loss on disk leaves the live counters right.
  if (loss == format::kLostMemory || loss == format::kLostReentrant) live().unreliable = 1;
}

void Recorder::lose(format::Loss loss) {
  mark_lost(loss);
  if (warned_) return;
  warn_once(Text::format("cannot go on recording in %s: %m; the report will be unreliable",
                         destination_.folder.c_str()));
}

void Recorder::warn_once(const Text& message) {
  if (!std::exchange(warned_, true)) warn(message);
}

bool Recorder::make_room() {
  if (!logging_ && totals_.events() % kEventsBetweenCheckpoints != 0) return false;
  const KeepThreadState keep_thread_state;
  // Before any segment is dropped, so that the summary never depends on one that is gone.
  save_checkpoint();
  if (!logging_) return false;
  // The summary may grow by a quarter before the log next looks at its budget.
  const uint64_t reserved = summary_.file_size() + summary_.file_size() / 4 + (64 << 10);
  const uint64_t budget = max_capture_ - std::min(max_capture_, reserved);
  logging_ = log_.start_segment(totals_, budget, summary_.header());
  if (!logging_) lose(format::kLostEvents);
  return logging_;
}

void Recorder::save_checkpoint() {
  if (appending_ && !summary_.save_checkpoint(totals_.encode(format::Totals::Depth::history))) {
    lose(format::kLostRecords);
  }
}

void Recorder::mark_end(int exit_code) {
  if (summary_.is_open()) {
    summary_.header().exit_code.store(1 + (exit_code & 0xff));
    summary_.header().end_time.store(1 + std::max(read_clock(CLOCK_MONOTONIC), start_time_) -
                                     start_time_);
  }
  publisher_.withdraw();
}

void Recorder::finish() {
  if (!opened_) return;
  const KeepThreadState keep_thread_state;
  save_checkpoint();
  log_.close_segment();
  if (summary_.is_open() && access(summary_.path().c_str(), F_OK) != 0 && errno == ENOENT) {
    warn_once(Text::format("the capture in %s was deleted or moved while the program ran",
                           destination_.folder.c_str()));
  }
  if (!destination_.staged_marker.empty()) {
    appending_ = logging_ = false;
    if (!format::collect_staged(destination_.folder.c_str(), destination_.staged_marker.c_str())) {
      warn_once(Text::format("cannot copy %s.* into %s: %m", destination_.stem.c_str(),
                             destination_.folder.c_str()));
    }
  }
  format::sweep_shared_counters();
}

}  // namespace gpumem::shim
