// Shorthands for this package's tests. They abort on errors that a test does not expect.

#ifndef SHARDWISE_CC_DATA_TESTING_H_
#define SHARDWISE_CC_DATA_TESTING_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "cc/base/testing.h"
#include "cc/data/dataset.h"
#include "cc/data/reader.h"

namespace shardwise {

using Numbers = std::vector<int64_t>;

inline Dataset Count(int64_t count) { return Dataset::Range(0, count).value(); }

// Every number of an element, in flatten order.
inline Numbers NumbersOf(const Value& element) {
  Numbers numbers;
  for (const Value& leaf : Flatten(element)) {
    if (leaf.kind() == Value::Kind::kInt) return {leaf.int_value()};
    for (const int64_t number : ValuesOf<int64_t>(leaf.tensor())) numbers.push_back(number);
  }
  return numbers;
}

inline std::vector<Numbers> ReadAll(const Dataset& dataset, Cursor cursor = {}) {
  std::vector<Numbers> elements;
  DatasetReader reader(dataset);
  while (true) {
    const absl::StatusOr<Value> element = reader.Read(cursor);
    if (absl::IsOutOfRange(element.status())) return elements;
    elements.push_back(NumbersOf(element.value()));
  }
}

// A function of one int64 scalar.
inline std::shared_ptr<Function> OfNumber(std::function<absl::StatusOr<Value>(int64_t)> body,
                                          std::string name = "") {
  return Function::Create(
      [body = std::move(body)](const Scope& /*scope*/, const Value& args) {
        return body(NumbersOf(args)[0]);
      },
      std::move(name));
}

// The same elements without an index.
inline Dataset Sequential(const Dataset& dataset) {
  return dataset
      .Filter(Function::Create([](const Scope&, const Value&) { return Value::Bool(true); }))
      .value();
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_DATA_TESTING_H_
