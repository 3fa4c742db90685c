// Memory that one of NVIDIA's libraries took for itself, on a GPU or through its stand-in.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

#include "analyzer/report/site.h"

namespace gpumem::report {

// "cuBLAS", "NCCL" and so on; null if the site is none of theirs.
inline const char* vendor_library(const Site& site) {
  constexpr std::array<std::pair<std::string_view, const char*>, 7> kLibraries{
      {{"cublas", "cuBLAS"},
       {"cudnn", "cuDNN"},
       {"cufft", "cuFFT"},
       {"curand", "cuRAND"},
       {"cusolver", "cuSOLVER"},
       {"cusparse", "cuSPARSE"},
       {"nccl", "NCCL"}}};
  const char* outermost = nullptr;
  // cuSOLVER's handle is cuSOLVER's, though cuBLAS makes part of it.
  for (const Frame& frame : site.stack) {
    const std::string library = frame.library.value_or("");
    const auto* found = std::ranges::find_if(kLibraries, [&](const auto& entry) {
      return library == "libgpumem-stand-ins.so"
                 ? frame.function.starts_with(entry.first)
                 : library.starts_with("lib" + std::string(entry.first));
    });
    if (found == kLibraries.end()) break;
    outermost = found->second;
  }
  return outermost;
}

inline std::map<std::string, uint64_t> vendor_bytes(const Sites& sites) {
  std::map<std::string, uint64_t> bytes;
  for (const Site& site : sites) {
    if (const char* library = vendor_library(site)) bytes[library] += site.bytes;
  }
  return bytes;
}

}  // namespace gpumem::report
