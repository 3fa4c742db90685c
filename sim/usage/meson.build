usage_sources = files('usage.cpp')
