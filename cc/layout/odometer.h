// Walks the cells of a grid in row-major order.
//
//   for (Odometer at({2, 3}); !at.done(); at.Next()) Visit(at[0], at[1]);

#ifndef SHARDWISE_CC_LAYOUT_ODOMETER_H_
#define SHARDWISE_CC_LAYOUT_ODOMETER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cc/base/shape.h"

namespace shardwise {

// A grid of no axes has one cell; one with an empty axis has none.
class Odometer {
 public:
  explicit Odometer(ShapeView counts)
      : counts_(counts.begin(), counts.end()),
        index_(counts_.size()),
        done_(std::find(counts_.begin(), counts_.end(), 0) != counts_.end()) {}

  // Walks every way to pick one item from each of `lists`.
  template <typename Lists>
  static Odometer Over(const Lists& lists) {
    Shape counts;
    for (const auto& list : lists) counts.push_back(static_cast<int64_t>(list.size()));
    return Odometer(counts);
  }

  bool done() const { return done_; }
  int64_t operator[](size_t axis) const { return index_[axis]; }

  void Next() {
    for (size_t axis = counts_.size(); axis-- > 0;) {
      if (++index_[axis] < counts_[axis]) return;
      index_[axis] = 0;
    }
    done_ = true;
  }

 private:
  Shape counts_;
  Shape index_;
  bool done_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_ODOMETER_H_
