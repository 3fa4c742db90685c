#include "sim/profiles/described.h"

#include <algorithm>
#include <cstdlib>
#include <map>

namespace sim {
namespace {

using Fields = std::map<std::string, std::string>;

Fields fields_of(std::string_view text) {
  Fields fields;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (const size_t equals = line.find('='); equals != std::string_view::npos)
      fields.emplace(line.substr(0, equals), line.substr(equals + 1));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return fields;
}

// The profile points into the fields.
struct Described {
  Fields fields;
  Profile profile;

  void take(const char* key, auto& number) const {
    if (const auto found = fields.find(key); found != fields.end())
      number = static_cast<int>(std::strtol(found->second.c_str(), nullptr, 10));
  }
};

// The newest card that is no newer. A generation's first card is unlike its others, so 11.0 is
// taken for a 10.0, and 8.7 for an 8.6.
const Profile& nearest_card(int major, int minor) {
  const auto version = [](const Profile& card) {
    return std::pair(card.architecture.major, card.architecture.minor);
  };
  const Profile* nearest = built_in_profiles().data();
  for (const Profile& card : built_in_profiles()) {
    if (version(card) <= std::pair(major, minor) && version(card) > version(*nearest))
      nearest = &card;
  }
  return *nearest;
}

// The line through the contexts that users have reported: see docs/cards.md.
int likely_context_mib(const Profile& card) {
  return 30 + static_cast<int>(1.84e-3 * card.multiprocessors * card.architecture.threads);
}

bool complete(Described& card, std::string& problem) {
  Profile& profile = card.profile;
  int major = 0;
  int minor = 0;
  card.take("major", major);
  card.take("minor", minor);
  const Profile& nearest = nearest_card(major, minor);
  const bool has_model = card.fields.contains("like");
  const Profile* model = has_model ? built_in_profile(card.fields["like"]) : &nearest;
  if (!model) {
    problem = "like: there is no GPU '" + card.fields["like"] + "'; use one of" + built_in_keys();
    return false;
  }
  profile = *model;
  profile.key = card.fields["file"];
  if (!has_model) profile.name = profile.key.data();
  if (card.fields.contains("name")) profile.name = card.fields["name"].c_str();
  if (major > 0) {
    profile.architecture = nearest.architecture;
    profile.architecture.major = major;
    profile.architecture.minor = minor;
  }
  card.take("multiprocessors", profile.multiprocessors);
  card.take("threads_per_multiprocessor", profile.architecture.threads);
  card.take("shared_memory", profile.architecture.shared_bytes);
  card.take("l2_kib", profile.l2_kib);
  if (!has_model) profile.datacenter = true;
  card.take("peer_access", profile.datacenter);
  if (!has_model) profile.context_mib = likely_context_mib(profile);

  for (size_t index = 0; index < assumed_names.size(); ++index) {
    const auto found = card.fields.find(assumed_names.at(index));
    if (found == card.fields.end()) continue;
    char* rest = found->second.data();
    SizeRange& range = profile.given.at(index);
    for (uint64_t* number : {&range.size, &range.least, &range.most})
      *number = std::strtoull(rest, &rest, 10);
    range.is_given = true;
  }
  profile.capacity = profile.range(Assumed::capacity).size;
  profile.context_mib = static_cast<int>((profile.context_bytes() + mib(1) / 2) / mib(1));
  if (profile.context_bytes() < profile.capacity) return true;
  problem = "a context of " + std::to_string(profile.context_mib) +
            " MiB leaves nothing of a capacity of " + std::to_string(profile.capacity / mib(1)) +
            " MiB";
  return false;
}

}  // namespace

const Profile* described_profile(std::string_view key, std::string& problem) {
  const char* text = std::getenv("GPUMEM_SIMULATE_PROFILE");
  Fields fields = fields_of(text ? text : "");
  if (!fields.contains("file") || fields["file"] != key) return nullptr;
  // Never freed, since programs call CUDA from their exit handlers.
  static Described* latest = nullptr;
  latest = new Described{std::move(fields), {}};
  return complete(*latest, problem) ? &latest->profile : nullptr;
}

}  // namespace sim
