// A file of JSON or YAML, in any of the encodings of encoding.h.
#pragma once

#include <string>
#include <string_view>

#include "analyzer/base/error.h"
#include "analyzer/base/io.h"
#include "analyzer/document/tree_builder.h"

namespace gpumem {

inline constexpr uint64_t kLargestDocument = uint64_t{256} << 20;

bool has_yaml_name(const Path& path);

// The files that gpumem writes at any size, and so has to read at any size.
struct LongDocuments {
  std::vector<std::string_view> kinds;  // as for Document::is_a()
  Shrinker shrinker;
};

class Document {
 public:
  // Throws an Error that names the line, or in a long file the byte.
  explicit Document(Path path, const LongDocuments& longer = {});
  // Of what the file holds once it is unpacked.
  Document(Path path, std::string bytes) : path_(std::move(path)) { read(std::move(bytes), {}); }

  const Path& path() const { return path_; }
  const Json& json() const { return json_; }

  // Empty if it has none.
  std::string schema() const;
  // Whether its "schema" is `kind` followed by a version, such as "gpumem.report/1". Throws for a
  // version after `newest`.
  bool is_a(std::string_view kind, int newest) const;
  // Throws unless it is.
  void require(std::string_view kind, int newest) const;

  // "FILE: line N", for errors: it parses the text again. Not for a long file.
  std::string locate(const Route& route) const;

 private:
  void read(std::string bytes, const Shrinker& shrinker);
  void read_in_pieces(const std::string& start, InputFile& file, const Shrinker& shrinker);
  TreeBuilder parse(TreeBuilder tree) const;
  std::string at(size_t offset) const;

  Path path_;
  std::string text_;
  bool is_json_ = false;
  Json json_;
};

}  // namespace gpumem
