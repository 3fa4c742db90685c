// What `gpumem doctor` and its probe agree on. The probe does every step that the driver can do,
// holding all their memory at once, and then frees it. It does that twice, so that a missed free
// shows even if the context's teardown would have covered for it.
//
// The probe reports in lines of "probe KEY VALUE". A step's name is a key, with kDone or the reason
// why it was skipped as its value.
#pragma once

#include <array>
#include <cstdint>

namespace gpumem::doctor {

inline constexpr uint64_t kRounds = 2;

enum class Effect { device, managed, pinned, launch };

struct Step {
  const char* name;
  Effect effect;
  uint64_t bytes;
};

// On the device each size is one bit, so the bytes that were missed tell which steps were.
inline constexpr Step kPlain{"plain", Effect::device, 1 << 20};
inline constexpr Step kAsync{"async", Effect::device, 2 << 20};
inline constexpr Step kPool{"pool", Effect::device, 4 << 20};
inline constexpr Step kVirtual{"virtual", Effect::device, 8 << 20};
inline constexpr Step kManaged{"managed", Effect::managed, 300'001};
inline constexpr Step kPinned{"pinned", Effect::pinned, 500'003};
inline constexpr Step kLaunch{"launch", Effect::launch, 0};
inline constexpr std::array kSteps = {kPlain, kAsync, kPool, kVirtual, kManaged, kPinned, kLaunch};

inline constexpr const char* kLinePrefix = "probe ";
inline constexpr const char* kDone = "done";
// The last line of a route that ran is one of these.
inline constexpr const char* kFinishedKey = "finished";
inline constexpr const char* kSkippedKey = "skipped";  // with the reason
inline constexpr const char* kFailedKey = "failed";    // with the call and its result

}  // namespace gpumem::doctor
