#include "tools/cli/frame/abi.h"

#include <memory>
#include <nlohmann/json.hpp>
#include <vector>

namespace shardwise::cli {
namespace {

nlohmann::json JsonOf(const sw_value* value) {
  const sw_value_kind kind = sw_value_get_kind(value);
  if (kind == SW_VALUE_NONE) return nullptr;
  if (kind == SW_VALUE_BOOL) return sw_value_bool(value) != 0;
  if (kind == SW_VALUE_INT) return sw_value_int(value);
  if (kind == SW_VALUE_FLOAT) return sw_value_float(value);
  if (kind == SW_VALUE_STRING) return TextOf(value);
  if (kind < SW_VALUE_TUPLE) {
    OwnedValue description;
    Check(sw_value_to_string(value, description.out()));
    return TextOf(description);
  }
  nlohmann::json json = kind == SW_VALUE_DICT ? nlohmann::json::object() : nlohmann::json::array();
  for (size_t i = 0; i < sw_value_count(value); ++i) {
    size_t size = 0;
    const char* key = sw_value_key(value, i, &size);
    (key != nullptr ? json[std::string(key, size)] : json[i]) = JsonOf(sw_value_item(value, i));
  }
  return json;
}

}  // namespace

void Check(sw_error* error) {
  const std::unique_ptr<sw_error, void (*)(sw_error*)> owned(error, sw_error_release);
  if (error != nullptr) throw LibraryFailure(sw_error_code(error), sw_error_message(error));
}

void CheckUsage(sw_error* error) {
  try {
    Check(error);
  } catch (const LibraryFailure& failure) {
    if (failure.code() == SW_CODE_INVALID_ARGUMENT) throw UsageError(failure.what());
    throw;
  }
}

OwnedValue IntValue(int64_t number) {
  OwnedValue value;
  Check(sw_value_create_int(number, value.out()));
  return value;
}

OwnedValue FloatValue(double number) {
  OwnedValue value;
  Check(sw_value_create_float(number, value.out()));
  return value;
}

OwnedValue TextValue(std::string_view text) {
  OwnedValue value;
  Check(sw_value_create_string(text.data(), text.size(), value.out()));
  return value;
}

OwnedValue TupleValue(std::initializer_list<const sw_value*> items) {
  OwnedValue value;
  Check(sw_value_create_tuple(items.begin(), items.size(), value.out()));
  return value;
}

OwnedValue DictValue(std::initializer_list<std::pair<const char*, const sw_value*>> entries) {
  std::vector<const char*> keys;
  std::vector<const sw_value*> items;
  for (const auto& [key, item] : entries) {
    keys.push_back(key);
    items.push_back(item);
  }
  OwnedValue value;
  Check(sw_value_create_dict(keys.data(), nullptr, items.data(), items.size(), value.out()));
  return value;
}

std::string_view TextOf(const sw_value* value) {
  size_t size = 0;
  const char* data = sw_value_data(value, &size);
  return {data, size};
}

const sw_value* Entry(const sw_value* dict, std::string_view key) {
  return sw_value_find(dict, key.data(), key.size());
}

std::vector<const sw_value*> ItemsOf(const sw_value* list) {
  std::vector<const sw_value*> items(sw_value_count(list));
  for (size_t i = 0; i < items.size(); ++i) items[i] = sw_value_item(list, i);
  return items;
}

std::string ToJson(const sw_value* value) {
  return JsonOf(value).dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace shardwise::cli
