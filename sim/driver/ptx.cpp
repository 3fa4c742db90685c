#include "sim/driver/ptx.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "sim/driver/call.h"

namespace sim {
namespace {

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    if (end > start) parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

size_t number(std::string_view text) {
  size_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

// Reads a line like ".visible .global .align 4 .b8 table[16][4] = {...};".
void read_declaration(std::string_view line, std::map<std::string, size_t>& sizes) {
  const auto words = split(line.substr(0, line.find_first_of("=;")), " \t[]");
  bool variable = false;
  size_t size = 0;
  std::string_view name;
  for (const std::string_view word : words) {
    if (word == ".global" || word == ".const") {
      variable = true;
    } else if (word == ".entry" || word == ".func" || word == ".param") {
      return;
    } else if (word[0] == '.') {
      if (word.size() > 2 && std::string_view("bsuf").find(word[1]) != std::string_view::npos) {
        size = number(word.substr(2)) / 8;
      }
    } else if (!name.empty()) {
      size = times(size, number(word));
    } else if (size > 0) {
      name = word;
    }
  }
  if (variable && size > 0 && !name.empty()) sizes[std::string(name)] = size;
}

// Reads one like ".param .align 8 .b8 name[24]". After ".ptr", an alignment is that of the target.
Parameter read_parameter(std::string_view declaration, size_t end_of_last) {
  size_t size = 0;
  size_t alignment = 0;
  std::string_view last;
  for (const std::string_view word : split(declaration, " \t\r\n[]")) {
    const bool is_number = word[0] >= '0' && word[0] <= '9';
    if (is_number && last == ".align") {
      if (size == 0) alignment = number(word);
    } else if (is_number) {
      size = times(size, number(word));
    } else if (word.size() > 2 && word[0] == '.' && size == 0) {
      size = number(word.substr(2)) / 8;
      if (size > 0) alignment = std::max(alignment, size);
    }
    last = word;
  }
  return {round_up(end_of_last, std::max<size_t>(alignment, 1)), size};
}

}  // namespace

std::map<std::string, std::vector<Parameter>> kernel_parameters(std::string_view ptx) {
  constexpr std::string_view directive = ".entry ";
  std::map<std::string, std::vector<Parameter>> kernels;
  for (size_t start = 0; (start = ptx.find(directive, start)) != ptx.npos;) {
    start += directive.size();
    const std::string_view head = ptx.substr(start, ptx.find_first_of("){", start) - start);
    const auto words = split(head.substr(0, head.find('(')), " \t\r\n");
    if (words.empty()) continue;
    std::vector<Parameter> own;
    for (const std::string_view declaration : split(head, "(,")) {
      if (declaration.find(".param") == ptx.npos) continue;
      own.push_back(
          read_parameter(declaration, own.empty() ? 0 : own.back().offset + own.back().size));
    }
    kernels.emplace(words[0], std::move(own));
  }
  return kernels;
}

const void* fat_binary_named_in(std::string_view ptx) {
  constexpr std::string_view comment = "// for gpumem's simulator, the fat binary at ";
  return ptx.starts_with(comment)
             ? reinterpret_cast<const void*>(number(ptx.substr(comment.size())))
             : nullptr;
}

std::string_view ptx_text(const void* image) {
  const char* text = static_cast<const char*>(image);
  const bool is_text = std::string_view("/. \t\r\n").find(*text) != std::string_view::npos;
  return is_text ? text : "";
}

int target_of(std::string_view ptx) {
  constexpr std::string_view directive = ".target sm_";
  const size_t start = ptx.find(directive);
  return start == std::string_view::npos
             ? 0
             : static_cast<int>(number(ptx.substr(start + directive.size())));
}

std::map<std::string, size_t> variable_sizes(std::string_view ptx) {
  std::map<std::string, size_t> sizes;
  for (const std::string_view line : split(ptx, "\n")) {
    const size_t start = line.find_first_not_of(" \t");
    if (start != std::string_view::npos && line[start] == '.') read_declaration(line, sizes);
  }
  return sizes;
}

}  // namespace sim
