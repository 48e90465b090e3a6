#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "cc/base/status.h"
#include "cc/layout/text/picture.h"
#include "cc/layout/text/sketch.h"

namespace shardwise {
namespace {

constexpr int kMaxRows = 16;
constexpr int kMaxColumns = 12;
// Pale backgrounds from the 256-colour palette.
constexpr int kColors[] = {153, 223, 157, 217, 183, 229, 159, 218, 187, 147, 194};

// Labels are ASCII, so their size is their width.
std::string Centered(absl::string_view label, size_t width) {
  const size_t left = (width - label.size()) / 2;
  return absl::StrCat(std::string(left, ' '), label, std::string(width - label.size() - left, ' '));
}

std::string Rule(const std::vector<size_t>& widths, absl::string_view left,
                 absl::string_view middle, absl::string_view right) {
  std::string line(left);
  for (size_t column = 0; column < widths.size(); ++column) {
    for (size_t i = 0; i < widths[column]; ++i) line += "─";
    absl::StrAppend(&line, column + 1 < widths.size() ? middle : right);
  }
  return line + "\n";
}

std::string DrawCell(const Sketch::Cell& cell, size_t width, bool color) {
  if (cell.positions.empty()) return Centered("...", width);
  if (!color) return Centered(cell.positions, width);
  return absl::StrCat("\033[38;5;16;48;5;", kColors[cell.color % std::size(kColors)], "m",
                      Centered(cell.positions, width), "\033[0m");
}

std::string DrawGrid(const Sketch& sketch, bool color) {
  size_t margin = 0;
  for (const Sketch::Band& row : sketch.rows) {
    if (!row.label.empty()) margin = std::max(margin, row.label.size() + 1);
  }
  const std::string indent(margin, ' ');

  std::vector<size_t> widths;
  std::string text = indent;
  for (size_t column = 0; column < sketch.columns.size(); ++column) {
    size_t width = std::max<size_t>(3, sketch.columns[column].label.size());
    for (const auto& row : sketch.cells) width = std::max(width, row[column].positions.size());
    widths.push_back(width + 2);
    absl::StrAppend(&text, " ", Centered(sketch.columns[column].label, widths.back()));
  }
  absl::StripTrailingAsciiWhitespace(&text);
  if (!text.empty()) text += "\n";

  for (size_t row = 0; row < sketch.rows.size(); ++row) {
    absl::StrAppend(&text, indent,
                    row == 0 ? Rule(widths, "┌", "┬", "┐") : Rule(widths, "├", "┼", "┤"));
    const std::string& label = sketch.rows[row].label;
    if (margin > 0) absl::StrAppend(&text, indent.substr(label.size() + 1), label, " ");
    for (size_t column = 0; column < widths.size(); ++column) {
      absl::StrAppend(&text, "│", DrawCell(sketch.cells[row][column], widths[column], color));
    }
    text += "│\n";
  }
  return absl::StrCat(text, indent, Rule(widths, "└", "┴", "┘"));
}

}  // namespace

absl::StatusOr<std::string> DrawText(const Layout& layout, ShapeView shape, bool color) {
  SW_ASSIGN_OR_RETURN(const Sketch sketch, MakeSketch(layout, shape, kMaxRows, kMaxColumns));
  std::string text = sketch.title + "\n";
  if (!sketch.cells.empty()) text += DrawGrid(sketch, color);
  for (const std::string& note : sketch.notes) absl::StrAppend(&text, note, "\n");
  return text;
}

}  // namespace shardwise
