#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "cc/base/status.h"
#include "cc/layout/text/picture.h"
#include "cc/layout/text/sketch.h"

namespace shardwise {
namespace {

constexpr int kMaxBands = 16;
// In pixels. The font is monospaced, so a label's width follows from its length.
constexpr int kCharWidth = 8;
constexpr int kLine = 20;
constexpr int kPadding = 12;
constexpr int kGridWidth = 480;
constexpr int kGridHeight = 240;
constexpr int kMinRowHeight = 28;
constexpr absl::string_view kColors[] = {"#a9cdf0", "#fbd0a0", "#b3e0b0", "#f5b0b0",
                                         "#cfbcec", "#f5eba0", "#a8e3e0", "#f5c0de",
                                         "#d9c9b0", "#b7bdf2", "#d5eba8"};

std::string Escape(absl::string_view text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

int WidthOf(absl::string_view text) { return static_cast<int>(text.size()) * kCharWidth; }

// `y` is the middle of the line.
std::string Label(int x, int y, absl::string_view anchor, absl::string_view fill,
                  absl::string_view text) {
  if (text.empty()) return "";
  return absl::Substitute(R"(<text x="$0" y="$1" text-anchor="$2" fill="$3">$4</text>)", x, y + 4,
                          anchor, fill, Escape(text)) +
         "\n";
}

// Where each band starts, then the end. Bands are in proportion, as far as `smallest` allows.
std::vector<int> Edges(const std::vector<Sketch::Band>& bands, int start, int length,
                       int smallest) {
  double total = 0;
  for (const Sketch::Band& band : bands) total += static_cast<double>(band.extent);
  std::vector<int> edges = {start};
  for (const Sketch::Band& band : bands) {
    const double share = band.elided ? 0 : static_cast<double>(band.extent) / total;
    edges.push_back(edges.back() + std::max(smallest, static_cast<int>(share * length)));
  }
  return edges;
}

std::string DrawCell(const Sketch::Cell& cell, int left, int top, int right, int bottom) {
  const bool elided = cell.positions.empty();
  return absl::StrCat(
      "<g>", cell.device.empty() ? "" : absl::StrCat("<title>", Escape(cell.device), "</title>"),
      absl::Substitute(R"(<rect x="$0" y="$1" width="$2" height="$3" fill="$4" stroke="#444"/>)",
                       left, top, right - left, bottom - top,
                       elided ? "#f2f2f2" : kColors[cell.color % std::size(kColors)]),
      Label((left + right) / 2, (top + bottom) / 2, "middle", "#111",
            elided ? "..." : cell.positions),
      "</g>");
}

// Draws from `bottom` down, and moves `right` and `bottom` past what it drew.
std::string DrawGrid(const Sketch& sketch, int& right, int& bottom) {
  int margin = 0;
  int widest = 0;
  for (const Sketch::Band& row : sketch.rows) margin = std::max(margin, WidthOf(row.label));
  for (const Sketch::Band& band : sketch.columns) widest = std::max(widest, WidthOf(band.label));
  for (const auto& row : sketch.cells) {
    for (const Sketch::Cell& cell : row) widest = std::max(widest, WidthOf(cell.positions));
  }
  const std::vector<int> xs =
      Edges(sketch.columns, kPadding + margin + (margin > 0 ? kCharWidth : 0), kGridWidth,
            widest + 2 * kCharWidth);
  const std::vector<int> ys =
      Edges(sketch.rows, bottom + kLine, margin > 0 ? kGridHeight : 3 * kLine, kMinRowHeight);

  std::string svg;
  for (size_t c = 0; c < sketch.columns.size(); ++c) {
    svg += Label((xs[c] + xs[c + 1]) / 2, bottom + kLine / 2, "middle", "#555",
                 sketch.columns[c].label);
  }
  for (size_t r = 0; r < sketch.rows.size(); ++r) {
    svg += Label(kPadding + margin, (ys[r] + ys[r + 1]) / 2, "end", "#555", sketch.rows[r].label);
    for (size_t c = 0; c < sketch.columns.size(); ++c) {
      svg += DrawCell(sketch.cells[r][c], xs[c], ys[r], xs[c + 1], ys[r + 1]);
    }
  }
  right = std::max(right, xs.back());
  bottom = ys.back() + kLine / 4;
  return svg;
}

}  // namespace

absl::StatusOr<std::string> DrawSvg(const Layout& layout, ShapeView shape) {
  SW_ASSIGN_OR_RETURN(const Sketch sketch, MakeSketch(layout, shape, kMaxBands, kMaxBands));
  std::string body = Label(kPadding, kPadding + kLine / 2, "start", "#111", sketch.title);
  int right = kPadding + WidthOf(sketch.title);
  int bottom = kPadding + kLine + kLine / 4;
  if (!sketch.cells.empty()) body += DrawGrid(sketch, right, bottom);
  for (const std::string& note : sketch.notes) {
    body += Label(kPadding, bottom + kLine / 2, "start", "#555", note);
    right = std::max(right, kPadding + WidthOf(note));
    bottom += kLine;
  }
  return absl::Substitute(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="$0" height="$1" viewBox="0 0 $0 $1" )"
      R"(font-family="monospace" font-size="13" xml:space="preserve" role="img">)"
      R"(<title>$2</title><rect width="$0" height="$1" fill="#fff"/>)"
      "\n$3</svg>\n",
      right + kPadding, bottom + kPadding, Escape(sketch.title), body);
}

}  // namespace shardwise
