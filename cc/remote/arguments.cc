#include "cc/remote/arguments.h"

#include <utility>
#include <vector>

namespace shardwise::remote {

Value Prepend(Value first, const Value& args) {
  const bool keywords = args.kind() == Value::Kind::kDict;
  const absl::Span<const Value> rest = (keywords ? args.items()[0] : args).items();
  std::vector<Value> items{std::move(first)};
  items.insert(items.end(), rest.begin(), rest.end());
  Value positional = Value::Tuple(std::move(items));
  return keywords ? args.WithItems({std::move(positional), args.items()[1]}) : positional;
}

}  // namespace shardwise::remote
