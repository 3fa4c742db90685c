// Precompiled for the analyzer, to shorten the build of a package.
#include <fmt/format.h>

#include <chrono>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "standard.h"
