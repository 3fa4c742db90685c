profile_sources = files('described.cpp', 'profiles.cpp', 'ranges.cpp')
