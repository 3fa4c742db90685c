// A card from a profile's file. `gpumem` reads the file, and hands it on in a variable as lines of
// KEY=VALUE: the file's keys, with `file` for its name. A range is three numbers.
#pragma once

#include "sim/profiles/profiles.h"

namespace sim {

// Null if `key` is not that file's name, or if the card is impossible; `problem` then says why.
const Profile* described_profile(std::string_view key, std::string& problem);

}  // namespace sim
