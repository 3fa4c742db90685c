#include "sim/driver/parameters.h"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "sim/driver/command.h"
#include "sim/driver/module.h"
#include "sim/driver/ptx.h"
#include "sim/fat_binary.h"

namespace sim {
namespace {

constexpr std::string_view elf_magic = "\177ELF\2";

// A kernel's section is a row of attributes: a form, a kind, and two bytes that are either the
// value or the length of what follows.
std::vector<Parameter> parameters_in_section(std::string_view rest) {
  constexpr char has_length = 4;
  constexpr char of_a_parameter = 0x17;
  constexpr char of_a_large_parameter = 0x45;
  std::vector<Parameter> parameters;
  while (rest.size() >= 4) {
    const std::string_view value =
        rest.substr(4, rest[0] == has_length ? read_as<uint16_t>(&rest[2]) : 0);
    if ((rest[1] == of_a_parameter || rest[1] == of_a_large_parameter) && value.size() == 12) {
      const size_t index = read_as<uint16_t>(&value[4]);
      const auto bits = read_as<uint32_t>(&value[8]);
      parameters.resize(std::max(parameters.size(), index + 1));
      parameters[index] = {read_as<uint16_t>(&value[6]),
                           rest[1] == of_a_parameter ? bits >> 18 : bits & 0xffff};
    }
    rest.remove_prefix(4 + value.size());
  }
  return parameters;
}

void read_cubin(const char* image, std::map<std::string, std::vector<Parameter>>& kernels) {
  constexpr std::string_view prefix = ".nv.info.";
  const auto header = read_as<Elf64_Ehdr>(image);
  if (header.e_machine != EM_CUDA || header.e_shstrndx >= header.e_shnum) return;
  const auto section = [&](size_t index) {
    return read_as<Elf64_Shdr>(image + header.e_shoff + index * header.e_shentsize);
  };
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr own = section(index);
    const std::string_view name = image + section(header.e_shstrndx).sh_offset + own.sh_name;
    if (name.starts_with(prefix)) {
      kernels.emplace(name.substr(prefix.size()),
                      parameters_in_section({image + own.sh_offset, own.sh_size}));
    }
  }
}

// A block of LZ4: runs of plain bytes, each followed by a copy of earlier output.
std::string unpacked_lz4(std::string_view in) {
  std::string out;
  size_t at = 0;
  const auto next = [&]() -> size_t { return at < in.size() ? static_cast<uint8_t>(in[at++]) : 0; };
  const auto length = [&](size_t start) {
    for (size_t more = start == 15 ? 255 : 0; more == 255;) start += more = next();
    return start;
  };
  while (at < in.size()) {
    const size_t token = next();
    const size_t count = length(token >> 4);
    const std::string_view plain = in.substr(at, count);
    out += plain;
    at += plain.size();
    size_t back = next();
    back |= next() << 8;
    if (back == 0 || back > out.size()) break;
    for (size_t left = length(token & 15) + 4; left > 0; --left) out += out[out.size() - back];
  }
  return out;
}

// By the gpumem command, since no library of ours may bring zstd into the program.
std::string unpacked_zstd(std::string_view in) {
  const int file = memfd_create("image", MFD_CLOEXEC);
  if (file < 0) return "";
  std::string out;
  if (std::cmp_equal(pwrite(file, in.data(), in.size(), 0), in.size()))
    out = output_of_gpumem({"--unpack"}, file);
  close(file);
  return out;
}

Parameter parameter_of(const void* handle, bool is_kernel, size_t index) {
  Function& function = function_at(handle);
  require(function.module.is_library == is_kernel, CUDA_ERROR_INVALID_HANDLE);
  Module& module = function.module.library ? *function.module.library : function.module;
  const std::vector<Parameter>* parameters = module.parameters.of(function.name);
  if (!parameters) fail(CUDA_ERROR_NOT_SUPPORTED);
  require(index < parameters->size());
  return (*parameters)[index];
}

}  // namespace

void Parameters::read(const void* image) {
  const auto* bytes = static_cast<const char*>(image);
  if (const std::string_view ptx = ptx_text(image); !ptx.empty()) {
    kernels_ = kernel_parameters(ptx);
    fat_binary_ = fat_binary_bytes(fat_binary_named_in(ptx));
  } else if (std::strncmp(bytes, elf_magic.data(), elf_magic.size()) == 0) {
    read_cubin(bytes, kernels_);
  } else {
    fat_binary_ = own_fat_binary_ = fat_binary_bytes(image);
  }
}

void Parameters::read_code(std::string_view bytes) {
  if (bytes.starts_with(elf_magic) && bytes.size() >= sizeof(Elf64_Ehdr))
    return read_cubin(bytes.data(), kernels_);
  kernels_.merge(kernel_parameters(bytes));
}

const std::vector<Parameter>* Parameters::of(const std::string& kernel) {
  using Packing = CodeImage::Packing;
  if (!kernels_.contains(kernel)) {
    // Every architecture's code has the same parameters.
    std::vector<CodeImage> images = images_of(fat_binary_);
    std::ranges::stable_sort(images, {}, &CodeImage::packing);
    while (images_read_ < images.size() && !kernels_.contains(kernel)) {
      const auto& [architecture, packing, bytes] = images[images_read_++];
      read_code(packing == Packing::zstd  ? unpacked_zstd(bytes)
                : packing == Packing::lz4 ? unpacked_lz4(bytes)
                                          : std::string(bytes));
    }
  }
  const auto found = kernels_.find(kernel);
  return found != kernels_.end() ? &found->second : nullptr;
}

namespace api {

void cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  const Parameter parameter = parameter_of(function, false, index);
  deref(offset) = parameter.offset;
  give(size, parameter.size);
}

void cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t* offset, size_t* size) {
  const Parameter parameter = parameter_of(kernel, true, index);
  deref(offset) = parameter.offset;
  give(size, parameter.size);
}

}  // namespace api
}  // namespace sim
