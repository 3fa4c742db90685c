// Columns of text, for a terminal or for Markdown.
#pragma once

#include <string>
#include <vector>

namespace gpumem::render {

class Table {
 public:
  // One letter a column: 'l' to align it left, 'r' right.
  explicit Table(std::string alignments) : alignments_(std::move(alignments)) {}

  // The cells are made printable.
  void add(std::vector<std::string> cells);
  // For what did not fit: a last line, under the columns.
  void end_with(std::string line) { ending_ = std::move(line); }

  bool has_body() const { return rows_.size() > 1; }
  const std::vector<std::vector<std::string>>& rows() const { return rows_; }
  const std::string& alignments() const { return alignments_; }
  std::string text(size_t indent = 2) const;
  // For a window that is `room` wide. `drop_order` has a digit for each column: while the table is
  // too wide, columns go in that order, and those with 0 stay. A column that has only its heading
  // is left out. The last one may run past the window, for the caller to cut.
  std::vector<std::string> lines_within(size_t room, std::string_view drop_order) const;
  // After a blank line. The first row is the heading; with no other, there is no table.
  std::string markdown() const;

 private:
  std::vector<size_t> column_widths() const;
  bool has_only_heading(size_t column) const;
  // A column of width 0 is left out.
  std::vector<std::string> padded_lines(const std::vector<size_t>& widths, size_t indent) const;

  std::string alignments_;
  std::vector<std::vector<std::string>> rows_;
  std::string ending_;
};

// Breaks a sentence into lines for a terminal, and makes it printable. Lines after the first are
// indented as far as `lead` is long.
std::string paragraph(const std::string& lead, const std::string& sentence);

// At most `width` columns of a terminal, with an ellipsis in place of the rest.
std::string shortened(const std::string& text, size_t width);

}  // namespace gpumem::render
