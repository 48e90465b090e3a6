#include "cc/exchange/exchange.h"

#include <vector>

#include "c_api/table/handles.h"
#include "c_api/values/handles.h"
#include "shardwise/exchange.h"

namespace shardwise::c_api {

SW_DEFINE_HANDLE(sw_pulled, std::shared_ptr<Pulled>);

namespace {

static_assert(SW_POOLING_MEAN == static_cast<int>(PoolingMode::kMean));
static_assert(SW_MISSING_ERROR == static_cast<int>(Missing::kError));

absl::StatusOr<std::vector<Lookup>> LookupsArg(const sw_lookup* given, size_t count) {
  SW_ASSIGN_OR_RETURN(const std::vector<sw_lookup> structs, ReadStructs(given, count, "lookups"));
  std::vector<Lookup> lookups;
  lookups.reserve(count);
  for (const sw_lookup& in : structs) {
    Lookup& lookup = lookups.emplace_back();
    if (in.table != nullptr) lookup.table = Unwrap(in.table);
    if (in.variable != nullptr) lookup.variable = Unwrap(in.variable);
    lookup.keys = OptionalArg(in.keys);
    lookup.offsets = OptionalArg(in.offsets);
    lookup.weights = OptionalArg(in.weights);
    lookup.pooling = static_cast<PoolingMode>(in.pooling);
    lookup.missing = static_cast<Missing>(in.missing);
    lookup.include_last_offset = in.include_last_offset != 0;
    SW_ASSIGN_OR_RETURN(const absl::string_view name, StringArg(in.name, in.name_size, "name"));
    lookup.name = std::string(name);
  }
  return lookups;
}

absl::StatusOr<std::vector<std::optional<Tensor>>> GradientsArg(const sw_tensor* const* given,
                                                                size_t count) {
  SW_ASSIGN_OR_RETURN(const auto handles, ArrayArg(given, count, "gradients"));
  std::vector<std::optional<Tensor>> gradients;
  gradients.reserve(count);
  for (const sw_tensor* handle : handles) gradients.push_back(OptionalArg(handle));
  return gradients;
}

}  // namespace

extern "C" {

sw_error* sw_lookup_read(const sw_scope* scope, const sw_lookup* lookup, sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(lookup, out);
    SW_ASSIGN_OR_RETURN(const std::vector<Lookup> one, LookupsArg(lookup, 1));
    return Give(Read(ScopeArg(scope), one[0]), out);
  });
}

sw_error* sw_pull(const sw_scope* scope, const sw_lookup* lookups, size_t count, sw_pulled** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const std::vector<Lookup> all, LookupsArg(lookups, count));
    return Give(Pulled::Create(ScopeArg(scope), all), out);
  });
}

sw_error* sw_prefetch(const sw_scope* scope, const sw_lookup* lookups, size_t count,
                      sw_pulled** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const std::vector<Lookup> all, LookupsArg(lookups, count));
    return Give(Pulled::Prefetch(ScopeArg(scope), all), out);
  });
}

sw_error* sw_pulled_wait(const sw_pulled* pulled) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(pulled);
    return Unwrap(pulled)->Wait();
  });
}

const sw_tensor* sw_pulled_value(const sw_pulled* pulled, size_t index) {
  if (pulled == nullptr || index >= Unwrap(pulled)->values().size()) return nullptr;
  return Lend<sw_tensor>(Unwrap(pulled)->values()[index]);
}

sw_error* sw_pulled_values(const sw_pulled* pulled, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(pulled, out);
    SW_RETURN_IF_ERROR(Unwrap(pulled)->Wait());
    const absl::Span<const Tensor> values = Unwrap(pulled)->values();
    return Give(Value::List(std::vector<Value>(values.begin(), values.end())), out);
  });
}

sw_error* sw_pulled_push(sw_pulled* pulled, const sw_scope* scope,
                         const sw_tensor* const* gradients, size_t count) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(pulled);
    SW_ASSIGN_OR_RETURN(const auto given, GradientsArg(gradients, count));
    return Unwrap(pulled)->Push(ScopeArg(scope), given);
  });
}

void sw_pulled_release(sw_pulled* pulled) { Release(pulled); }

sw_error* sw_push(const sw_scope* scope, const sw_lookup* lookups, size_t count,
                  const sw_tensor* const* gradients, size_t num_gradients) {
  return Guard([&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(const std::vector<Lookup> all, LookupsArg(lookups, count));
    SW_ASSIGN_OR_RETURN(const auto given, GradientsArg(gradients, num_gradients));
    return Push(ScopeArg(scope), all, given);
  });
}

}  // extern "C"
}  // namespace shardwise::c_api
