#include "analyzer/capture/digest_file.h"

#include "analyzer/base/error.h"
#include "analyzer/capture/record_reader.h"
#include "gpumem/format/folder.h"

namespace gpumem::capture {
namespace {

constexpr size_t kLargestDigest = size_t{4} << 30;
// A damaged file could otherwise have us look for segments for ever.
constexpr uint64_t kLongestStretch = 4096;
constexpr uint64_t kMostStretches = 256;

bool parse_digest(const char* path, Digest& digest) {
  const format::Bytes file = format::as_bytes(digest.file);
  const auto signature = read_at<format::Signature>(file, 0);
  if (!signature || !format::kDigestSignature.same_kind(*signature)) return false;
  if (signature->version > format::kDigestSignature.version)
    throw NewerFormat(path, signature->version, format::kDigestSignature.version);
  const size_t end = file.size() - sizeof(uint32_t);
  if (end < sizeof *signature || read_at<uint32_t>(file, end) != format::checksum(file.first(end)))
    return false;

  format::Decoder in(file.first(end).subspan(sizeof *signature));
  digest.state = format::record::decode<format::DigestHead>(in).state;
  if (digest.state != format::DigestState::kept) return in.ok();
  digest.devices = in.block();
  digest.spared.resize(in.below(kMostStretches));
  for (format::KeptStretch& one : digest.spared)
    one = format::record::decode<format::KeptStretch>(in);
  for (uint64_t left = in.number(); left > 0 && in.ok(); --left)
    digest.late_events.push_back(format::record::decode<format::LateEvent>(in));
  if (digest.spared.empty()) return false;
  digest.rest = digest.spared.back();
  digest.spared.pop_back();
  return in.ok() && std::ranges::all_of(digest.spared, [&](const format::KeptStretch& one) {
           return one.last_segment - one.first_segment < kLongestStretch &&
                  one.first_segment <= one.last_segment &&
                  one.last_segment < digest.rest.first_segment && one.from <= one.until &&
                  one.until <= digest.rest.from;
         });
}

}  // namespace

std::shared_ptr<const Digest> read_digest(const std::string& stem) {
  const Text path = format::digest_path(stem.c_str());
  auto digest = std::make_shared<Digest>();
  const bool is_read = read_file(path.c_str(), digest->file, kLargestDigest);
  if (!is_read && errno == ENOENT) return nullptr;
  digest->is_damaged = !is_read || !parse_digest(path.c_str(), *digest);
  if (digest->is_damaged) digest->state = format::DigestState::failed;
  return digest;
}

}  // namespace gpumem::capture
