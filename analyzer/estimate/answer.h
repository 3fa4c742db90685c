// What a model says to one question. docs/estimate.md gives the meaning of each field.
#pragma once

#include "analyzer/estimate/model.h"

namespace gpumem::estimate {

struct Question {
  std::optional<uint64_t> batch;
  std::optional<uint64_t> capacity;
  std::optional<std::string> mode;  // training or inference
  std::optional<std::string> dtype;
  std::string cache = "device";  // or host, or none
  double scale = 1;
  std::optional<std::string> layer;
  std::optional<size_t> type;  // a MemoryType
};

struct Answer {
  Question question;  // with the model's own mode and dtype where none was asked for
  uint64_t batch = 0;
  std::optional<uint64_t> largest_batch;  // 0 if none fits

  std::string basis;  // of the peaks: measured, replayed or summed
  Peaks peaks;
  std::vector<report::Layer> layers;  // those that were asked for
  report::TypeBytes by_type = {};
  uint64_t total = 0;
  uint64_t on_host = 0;

  std::vector<Measured> runs;
  std::optional<bool> linear;
  std::optional<double> error;
  std::optional<std::string> simulated;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
};

// Throws where the model cannot say.
Answer answer(const Model& model, Question question);

// `format` is text, json or yaml.
std::string answer_text(const Answer& answer, const std::string& format);

}  // namespace gpumem::estimate
