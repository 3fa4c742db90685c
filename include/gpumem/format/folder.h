// The capture folder: the names of its files, and how a run claims it.
//
//   capture.json                       the format's version and the run's id
//   rankN.origin                       under a launcher: which origin is rank N
//   run-ORIGIN.json                    by `gpumem run`: the command and how it ended
//   report.json                        by `gpumem run`, at the end
//   process-HOST-PID-RANDOM.summary    by the shim (summary.h)
//   process-HOST-PID-RANDOM.N.log      by the shim (log.h)
//   process-HOST-PID-RANDOM.digest     by the shim, once it has dropped events (digest.h)
//   process-HOST-PID-RANDOM.lost       empty: that process could not record
//   process-HOST-PID-RANDOM.staged     names the local folder that has its files (staging.h)
//   unseen-RANDOM.txt                  a sentence: why the capture may lack a process
//   simulator-HOST-PID-RANDOM.json     by the simulator
//   nvml-ORIGIN.json                   by `gpumem run`: what NVML said of its processes
//   symbols-RANDOM.zst                 by the analyzer: the names of the stacks' addresses, as JSON
//   symbols-RANDOM.json                the same from an earlier release, not compressed
//
// A file is written as NAME.part until it is whole.
#pragma once

#include <fnmatch.h>

#include <cstring>
#include <initializer_list>

#include "gpumem/base/files.h"
#include "gpumem/format/run_identity.h"

namespace gpumem::format {

inline constexpr const char* kManifestName = "capture.json";
inline constexpr const char* kReportName = "report.json";
inline constexpr const char* kCaptureSchema = "gpumem.capture/";
inline constexpr int kCaptureVersion = 1;

#define GPUMEM_HEX4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define GPUMEM_NONCE GPUMEM_HEX4 GPUMEM_HEX4 GPUMEM_HEX4
inline constexpr const char* kRankFiles = "rank[0-9]*.origin";
inline constexpr const char* kRunFiles = "run-*" GPUMEM_NONCE ".json";
inline constexpr const char* kSummaryFiles = "process-*-" GPUMEM_NONCE ".summary";
inline constexpr const char* kSegmentFiles = "process-*-" GPUMEM_NONCE ".[0-9]*.log";
inline constexpr const char* kDigestFiles = "process-*-" GPUMEM_NONCE ".digest";
inline constexpr const char* kLostFiles = "process-*-" GPUMEM_NONCE ".lost";
inline constexpr const char* kStagedFiles = "process-*-" GPUMEM_NONCE ".staged";
inline constexpr const char* kUnseenFiles = "unseen-" GPUMEM_NONCE ".txt";
inline constexpr const char* kSimulatorFiles = "simulator-*-[0-9]*-" GPUMEM_HEX4 "*.json";
inline constexpr const char* kNvmlFiles = "nvml-*" GPUMEM_NONCE ".json";
inline constexpr const char* kSymbolFiles = "symbols-" GPUMEM_NONCE ".zst";
inline constexpr const char* kPlainSymbolFiles = "symbols-" GPUMEM_NONCE ".json";
#undef GPUMEM_NONCE
#undef GPUMEM_HEX4

inline bool matches(const char* pattern, const char* name) {
  return fnmatch(pattern, name, 0) == 0;
}

// Whether gpumem makes files of this name, the manifest and the report aside.
inline bool is_capture_file(const char* name) {
  for (const char* pattern :
       {kRankFiles, kRunFiles, kSummaryFiles, kSegmentFiles, kDigestFiles, kLostFiles, kStagedFiles,
        kUnseenFiles, kSimulatorFiles, kNvmlFiles, kSymbolFiles, kPlainSymbolFiles}) {
    if (matches(pattern, name) || matches(Text::format("%s.part", pattern).c_str(), name)) {
      return true;
    }
  }
  return false;
}

// Whether the file is one of those. A user's JSON may have such a name, as in run-TIMESTAMP.json.
inline bool is_capture_file(const char* folder, const char* name) {
  if (!is_capture_file(name)) return false;
  constexpr std::string_view kOurStart = "{\n  \"schema\": \"gpumem.";  // it may have been cut
  Vec<char> start;
  return std::strstr(name, ".json") == nullptr ||
         !read_file(Text::format("%s/%s", folder, name).c_str(), start, 64) ||
         kOurStart.starts_with(view(start)) ||
         view(start).find("\"gpumem.") != std::string_view::npos;
}

// `stem` is the path of a process's files, up to the extension.
inline Text summary_path(const char* stem) { return Text::format("%s.summary", stem); }
inline Text digest_path(const char* stem) { return Text::format("%s.digest", stem); }
inline Text segment_path(const char* stem, uint64_t number) {
  return Text::format("%s.%06" PRIu64 ".log", stem, number);
}

inline Text sibling_folder(const char* folder, int number) {
  return number == 0 ? Text(folder) : Text::format("%s-%d", folder, number);
}

// The shim has no JSON parser, so it compares these very bytes.
inline Text manifest_for(const char* run_id) {
  Text escaped;
  for (const char* next = run_id; *next != '\0'; ++next) {
    const auto byte = static_cast<unsigned char>(*next);
    const bool plain = byte >= ' ' && byte <= '~' && std::strchr("\"\\%", byte) == nullptr;
    escaped = Text::format(plain ? "%s%c" : "%s%%%02x", escaped.c_str(), byte);
  }
  return Text::format("{\"schema\": \"%s%d\", \"run\": \"%s\"}\n", kCaptureSchema, kCaptureVersion,
                      escaped.c_str());
}

enum class Claim { ours, taken, failed };
enum class Intent { look, take };

namespace detail {

// The file is ours if it holds `content`, or does not exist yet.
inline Claim claim_file(const Text& path, const Text& content, Intent intent) {
  if (intent == Intent::take) {
    if (create_file(path.c_str(), content.view())) return Claim::ours;
    if (errno != EEXIST) return Claim::failed;
  }
  Vec<char> found;
  // It is empty for an instant while another process creates it.
  for (int attempt = 0; attempt < 200 && found.empty(); ++attempt) {
    if (attempt > 0) usleep(5000);
    if (!read_file(path.c_str(), found, content.view().size() + 1)) {
      return intent == Intent::look ? Claim::ours : Claim::failed;
    }
  }
  return view(found) == content.view() ? Claim::ours : Claim::taken;
}

}  // namespace detail

// Whether this run may record in `folder`. Intent::look creates nothing. A failure sets errno.
inline Claim claim_folder(const char* folder, const RunIdentity& run, Intent intent) {
  if (intent == Intent::take && !make_folders(folder)) return Claim::failed;
  const Claim claim = detail::claim_file(Text::format("%s/%s", folder, kManifestName),
                                         manifest_for(run.id.c_str()), intent);
  const char* origin = run.origin.c_str();
  const auto rank_length = static_cast<int>(std::strcspn(origin, "./"));
  if (claim != Claim::ours || origin[rank_length] != '.') return claim;
  return detail::claim_file(Text::format("%s/%.*s.origin", folder, rank_length, origin), run.origin,
                            intent);
}

// The first of `folder`, `folder`-1, `folder`-2, … that holds no other run. Every process of a
// run arrives at the same one. Empty on failure, with errno set.
inline Text claim_folder_or_sibling(const char* folder, const RunIdentity& run, Intent intent) {
  for (int number = 0;; ++number) {
    Text candidate = sibling_folder(folder, number);
    const Claim claim = claim_folder(candidate.c_str(), run, intent);
    if (claim == Claim::ours) return candidate;
    if (claim == Claim::failed) return {};
  }
}

}  // namespace gpumem::format
