// What a report begins with: whether the job fits, what holds the memory, and what to change.
#pragma once

#include "analyzer/render/table.h"
#include "analyzer/report/report.h"

namespace gpumem::render {

// For the device with the least room. Nothing here has been made printable.
struct Answer {
  const report::Device* device = nullptr;  // null if no device's memory was used
  bool fits = true;
  std::string verdict;  // "Needs 32.7 GiB; the card has 23.5 GiB."
  // Of a simulated run that tells: what holds for any card within the ranges of what was assumed.
  std::optional<std::string> call;

  struct Item {
    const report::Advice* advice;
    std::string sentence;  // its message, and what it costs
  };
  std::vector<Item> items;
  std::string plan;  // what some of them do together, by their numbers from 1

  std::string holders;  // by type
  // What else to run, and the command for it.
  std::string next_step;
  std::string command;
};

Answer answer_of(const report::Report& report);

// "1. saves 9.8 GiB  ", so that all of an answer's are equally long.
std::string item_lead(const Answer& answer, size_t index);

// The largest tensors at the in-use peak.
Table tensor_table(const report::Device& device, size_t most);

// For a terminal.
std::string answer_section(const report::Report& report);
// The same in a few lines, or none if it fits and nothing is free to gain.
std::vector<std::string> answer_lines(const report::Report& report);

}  // namespace gpumem::render
