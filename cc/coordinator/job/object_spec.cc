#include "cc/coordinator/job/object_spec.h"

#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/fs/messages.h"

namespace shardwise::coordinator {
namespace {

// Two optimizers with the same one have the same slots.
std::string KindOf(const std::optional<Optimizer>& optimizer) {
  if (!optimizer) return "no optimizer";
  return absl::StrCat(optimizer->row_wise ? "row-wise " : "",
                      FieldOf(Optimizer::ToValue(optimizer), "kind").data(),
                      optimizer->momentum != 0 ? " with momentum" : "");
}

std::string Outline(const ObjectSpec& object) {
  return absl::StrCat(object.table ? "a table with rows of " : "a variable of ",
                      object.spec.ToString(), " and ", KindOf(object.optimizer));
}

bool IsSameInitializer(const TableOptions& a, const TableOptions& b) {
  if (a.initializer_is_default || b.initializer_is_default) {
    return a.initializer_is_default == b.initializer_is_default;
  }
  const auto fields = [](const RowRecipe& of) {
    return std::tie(of.distribution, of.seed, of.first, of.second);
  };
  return fields(*a.initializer) == fields(*b.initializer);
}

}  // namespace

ObjectSpec ObjectSpec::OfTable(TableOptions options, int64_t shards, bool on_every_server) {
  ObjectSpec object{options.name, {options.dtype, {options.dim}}, shards, options.optimizer};
  object.table = std::move(options);
  object.on_every_server = on_every_server;
  return object;
}

stored::Object ObjectSpec::ToStored() const {
  stored::Object out;
  out.set_name(name);
  out.set_dtype(static_cast<int32_t>(spec.dtype));
  out.mutable_shape()->Add(spec.shape.begin(), spec.shape.end());
  out.set_num_shards(shards);
  // Its settings are finite numbers.
  if (optimizer) out.set_optimizer(FormatJson(Optimizer::ToValue(optimizer)).value_or("null"));
  if (!table) return out;
  stored::Object::Table& more = *out.mutable_table();
  const RowRecipe& recipe = *table->initializer;
  more.set_distribution(recipe.distribution);
  more.mutable_seed()->Add(recipe.seed.begin(), recipe.seed.end());
  more.set_first(recipe.first);
  more.set_second(recipe.second);
  more.set_initializer_is_default(table->initializer_is_default);
  more.set_min_count(table->min_count);
  more.set_ttl(table->ttl);
  more.set_max_rows(table->max_rows);
  more.set_on_every_server(on_every_server);
  return out;
}

absl::StatusOr<ObjectSpec> ObjectSpec::FromStored(const stored::Object& object) {
  SW_ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(object.dtype()));
  ObjectSpec in{object.name(),
                {dtype, Shape(object.shape().begin(), object.shape().end())},
                object.num_shards()};
  SW_RETURN_IF_ERROR(CheckedByteSize(in.spec.shape, DTypeSize(dtype)).status());
  if (!object.optimizer().empty()) {
    SW_ASSIGN_OR_RETURN(const Value settings, ParseJson(object.optimizer(), "its optimizer"));
    SW_ASSIGN_OR_RETURN(in.optimizer, Optimizer::FromValue(settings));
  }
  const stored::Object::Table& more = object.table();
  if (in.shards < (object.has_table() ? 1 : 0) || in.shards > kMaxShards ||
      (object.has_table() && (in.spec.shape.size() != 1 || more.seed_size() != 2))) {
    return absl::DataLossError("its description is damaged");
  }
  if (!object.has_table()) return in;
  const RowRecipe recipe{
      more.distribution(), {more.seed(0), more.seed(1)}, more.first(), more.second()};
  SW_ASSIGN_OR_RETURN(TableOptions options,
                      TableOptions::Complete({in.name, dtype, in.spec.shape[0], in.optimizer,
                                              recipe, more.initializer_is_default(),
                                              more.min_count(), more.ttl(), more.max_rows()},
                                             in.shards));
  return OfTable(std::move(options), in.shards, more.on_every_server());
}

absl::StatusOr<std::string> ObjectSpec::Compare(const ObjectSpec& wanted) const {
  if (Outline(*this) != Outline(wanted)) {
    return FailedPrecondition("in this job ", QuoteName(name), " is ", Outline(*this), ", not ",
                              Outline(wanted),
                              "; give the new one another name, or start a new job");
  }
  std::vector<const char*> differing;
  if (optimizer != wanted.optimizer) differing.push_back("optimizer's settings");
  if (table) {
    if (!IsSameInitializer(*table, *wanted.table)) differing.push_back("initializer");
    if (table->min_count != wanted.table->min_count) differing.push_back("min_count");
    if (table->ttl != wanted.table->ttl) differing.push_back("ttl");
    if (table->max_rows != wanted.table->max_rows) differing.push_back("max_rows");
  }
  if (differing.empty()) return "";
  return absl::StrCat(QuoteName(name), " keeps the ", absl::StrJoin(differing, " and "),
                      " that the job first gave it",
                      optimizer != wanted.optimizer ? "; set_learning_rate changes the rate" : "");
}

}  // namespace shardwise::coordinator
