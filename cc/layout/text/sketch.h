// What a picture of a layout shows, whatever it is drawn with.

#ifndef SHARDWISE_CC_LAYOUT_TEXT_SKETCH_H_
#define SHARDWISE_CC_LAYOUT_TEXT_SKETCH_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/shape.h"
#include "cc/layout/layout.h"

namespace shardwise {

// Its strings are not escaped.
struct Sketch {
  // A row or a column.
  struct Band {
    std::string label;  // Such as "4:8".
    int64_t extent = 1;
    bool elided = false;  // Stands for all those left out.
  };

  struct Cell {
    std::string positions;  // Such as "0-3,8". Empty if the cell's row or column is elided.
    std::string device;     // The first position's, if that is known.
    int64_t color = 0;      // Cells of one shard share it.
  };

  std::string title;
  std::vector<std::string> notes;
  std::vector<Band> rows;
  std::vector<Band> columns;
  std::vector<std::vector<Cell>> cells;  // By row, then column.
};

absl::StatusOr<Sketch> MakeSketch(const Layout& layout, ShapeView shape, int max_rows,
                                  int max_columns);

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_TEXT_SKETCH_H_
