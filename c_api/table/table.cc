#include <memory>

#include "c_api/table/handles.h"
#include "c_api/values/handles.h"

namespace shardwise::c_api {

absl::StatusOr<TableOptions> TableOptionsArg(int64_t dim, const sw_table_options* given) {
  SW_ASSIGN_OR_RETURN(const sw_table_options in, ReadOptions(given));
  TableOptions options;
  options.dim = dim;
  SW_ASSIGN_OR_RETURN(const absl::string_view name, StringArg(in.name, in.name_size, "name"));
  if (!name.empty()) options.name = std::string(name);
  if (in.dtype != 0) {
    SW_ASSIGN_OR_RETURN(options.dtype, DTypeFromNumber(in.dtype));
  }
  SW_ASSIGN_OR_RETURN(options.optimizer, OptimizerArg(in.optimizer));
  if (in.initializer != nullptr && !Unwrap(in.initializer).is_none()) {
    SW_ASSIGN_OR_RETURN(const Initializer initializer,
                        Initializer::FromValue(Unwrap(in.initializer)));
    SW_ASSIGN_OR_RETURN(options.initializer, RowRecipe::Of(initializer));
  }
  if (in.min_count != 0) options.min_count = in.min_count;
  options.ttl = in.ttl;
  options.max_rows = in.max_rows;
  return options;
}

extern "C" {

sw_error* sw_table_create(int64_t dim, const sw_table_options* options, sw_table** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(TableOptions read, TableOptionsArg(dim, options));
    return Give(Table::Create(std::move(read)), out);
  });
}

sw_error* sw_table_share(const sw_table* table, sw_table** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(table, out);
    return Give(Unwrap(table), out);
  });
}

void sw_table_release(sw_table* table) { Release(table); }

sw_error* sw_table_assign(const sw_table* table, const sw_scope* scope, const sw_tensor* keys,
                          const sw_tensor* rows) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(table, keys, rows);
    return Unwrap(table)->Assign(ScopeArg(scope), Unwrap(keys), Unwrap(rows));
  });
}

sw_error* sw_table_remove(const sw_table* table, const sw_scope* scope, const sw_tensor* keys) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(table, keys);
    return Unwrap(table)->Remove(ScopeArg(scope), Unwrap(keys));
  });
}

sw_error* sw_table_contains(const sw_table* table, const sw_scope* scope, const sw_tensor* keys,
                            sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(table, keys, out);
    return Give(Unwrap(table)->Contains(ScopeArg(scope), Unwrap(keys)), out);
  });
}

sw_error* sw_table_export(const sw_table* table, const sw_scope* scope, sw_tensor** out_keys,
                          sw_tensor** out_rows) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(table, out_keys, out_rows);
    SW_ASSIGN_OR_RETURN(const auto exported, Unwrap(table)->Export(ScopeArg(scope)));
    auto keys = std::make_unique<Tensor>(exported.first);  // Freed if the rows get no handle.
    SW_RETURN_IF_ERROR(Give(exported.second, out_rows));
    *out_keys = reinterpret_cast<sw_tensor*>(keys.release());
    return absl::OkStatus();
  });
}

sw_error* sw_table_slots(const sw_table* table, const sw_scope* scope, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(table, out);
    return Give(Unwrap(table)->Slots(ScopeArg(scope)), out);
  });
}

sw_error* sw_table_set_learning_rate(const sw_table* table, const sw_scope* scope, double rate) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(table);
    return Unwrap(table)->SetLearningRate(ScopeArg(scope), rate);
  });
}

sw_error* sw_table_status(const sw_table* table, const sw_scope* scope, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(table, out);
    return Give(Unwrap(table)->Status(ScopeArg(scope)), out);
  });
}

sw_error* sw_table_describe(const sw_table* table, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(table, out);
    const TableOptions& options = Unwrap(table)->options();
    const auto unless_zero = [](int64_t limit) { return limit != 0 ? Value::Int(limit) : Value(); };
    return Give(Value::Dict({{"name", Value::String(options.name)},
                             {"dim", Value::Int(options.dim)},
                             {"dtype", Value::Int(static_cast<int64_t>(options.dtype))},
                             {"shards", Value::Int(Unwrap(table)->num_shards())},
                             {"min_count", Value::Int(options.min_count)},
                             {"optimizer", Optimizer::ToValue(options.optimizer)},
                             {"ttl", unless_zero(options.ttl)},
                             {"max_rows", unless_zero(options.max_rows)}}),
                out);
  });
}

sw_error* sw_table_to_value(const sw_table* table, sw_value** out) {
  return ObjectToValue(table, out);
}

sw_error* sw_table_from_value(const sw_value* value, sw_table** out) {
  return ObjectFromValue(value, "a table", out);
}

sw_error* sw_hash_strings(const void* data, size_t data_size, const sw_tensor* offsets,
                          sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(offsets, out);
    SW_ASSIGN_OR_RETURN(const absl::string_view bytes, StringArg(data, data_size, "data"));
    return Give(HashStrings(bytes, Unwrap(offsets)), out);
  });
}

sw_error* sw_hash_column(const sw_value* column, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(column, out);
    return Give(HashColumn(Unwrap(column)), out);
  });
}

}  // extern "C"
}  // namespace shardwise::c_api
