// A pull finds where each distinct key's row is, in a local table or in the servers' replies, and
// then copies or pools those rows into the features' values.

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "cc/base/status.h"
#include "cc/base/thread_pool.h"
#include "cc/exchange/exchange.h"
#include "cc/exchange/plan.h"
#include "cc/exchange/remote_batch.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/pool.h"

namespace shardwise {
namespace exchange {
namespace {

bool CanPool(DType dtype) { return IsFloat(dtype) && DTypeSize(dtype) > 1; }

// `rows` has the address of each distinct key's row, and `places` picks one for each of its keys.
absl::StatusOr<Tensor> ValueOf(const Feature& feature, const char* const* rows,
                               const uint32_t* places) {
  const Source& source = feature.source;
  SW_ASSIGN_OR_RETURN(Tensor value, Tensor::Allocate(source.dtype, feature.shape));
  SW_ASSIGN_OR_RETURN(const Tensor scratch, Tensor::Allocate(DType::kUint64, {feature.num_keys}));
  const char** picked = scratch.as<const char*>();
  const auto pick = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) picked[i] = rows[places[i]];
  };
  const int64_t bytes = source.row_bytes();
  if (!feature.pools()) {
    ParallelFor(feature.num_keys, GrainOfRows(bytes), [&](int64_t begin, int64_t end) {
      pick(begin, end);
      CollectRows(picked + begin, end - begin, bytes, value.data() + begin * bytes);
    });
    return value;
  }
  const Pooling pooling{source.dtype,
                        source.width,
                        picked,
                        feature.weights.has_value() ? feature.weights.data() : nullptr,
                        feature.bounds.data(),
                        feature.pooling == PoolingMode::kMean};
  const int64_t keys_per_bag = 1 + feature.num_keys / std::max<int64_t>(feature.num_bags(), 1);
  ParallelFor(feature.num_bags(), GrainOfRows(bytes) / keys_per_bag,
              [&](int64_t begin, int64_t end) {
                pick(feature.bounds[begin], feature.bounds[end]);
                PoolRows(pooling, begin, end, value.data() + begin * bytes);
              });
  return value;
}

}  // namespace

class Puller {
 public:
  Puller(Plan& plan, std::vector<Tensor>& values, Manner manner)
      : plan_(plan), values_(values), manner_(manner) {}

  // Does all that involves no variable and no server.
  absl::Status Begin() {
    SW_RETURN_IF_ERROR(MakeBundles());
    values_.resize(plan_.features.size());
    return plan_.ForEach(plan_.bundles, [&](size_t index) {
      Bundle& bundle = plan_.bundles[index];
      SW_RETURN_IF_ERROR(plan_.Route(bundle));
      const Feature& first = plan_.first(bundle);
      if (!IsLocalTable(first.source)) return absl::OkStatus();
      const auto fill = [&](const char* const* rows) { return Fill(bundle, rows); };
      return plan_.Blame(
          bundle, first.source.table->ReadInPlace(KeysOf(bundle.distinct.keys), first.missing,
                                                  bundle.found, fill));
    });
  }

  // Asks the servers, and reads the variables of this process.
  absl::Status Ask(const Scope& scope) {
    for (const Bundle& bundle : plan_.bundles) {
      const Source& source = plan_.first(bundle).source;
      if (!source.is_remote) continue;
      if (source.table != nullptr) {
        batch_.Add(*source.table, Table::Deal(bundle.distinct, ReadOf(bundle)));
      } else {
        SW_RETURN_IF_ERROR(batch_.Add(*source.variable, ReadOf(bundle)));
      }
    }
    batch_.Start(scope);
    pieces_.resize(plan_.bundles.size());
    for (size_t i = 0; i < pieces_.size(); ++i) {
      const Bundle& bundle = plan_.bundles[i];
      const Source& source = plan_.first(bundle).source;
      if (source.is_remote || source.variable == nullptr) continue;
      SW_ASSIGN_OR_RETURN(pieces_[i].emplace_back(), source.variable->Read(scope, ReadOf(bundle)));
    }
    return absl::OkStatus();
  }

  absl::Status Finish() {
    const std::vector<Bundle>& bundles = plan_.bundles;
    const auto done = [&](const Bundle& one) { return IsLocalTable(plan_.first(one).source); };
    if (std::all_of(bundles.begin(), bundles.end(), done)) return absl::OkStatus();
    for (size_t i = 0, item = 0; i < bundles.size(); ++i) {
      if (!plan_.first(bundles[i]).source.is_remote) continue;
      absl::StatusOr<std::vector<Tensor>> reply = batch_.AwaitRead(item++);
      if (!reply.ok()) return plan_.Blame(bundles[i], reply.status());
      pieces_[i] = *std::move(reply);
    }
    return plan_.ForEach(bundles, [&](size_t index) {
      return done(bundles[index]) ? absl::OkStatus() : FillFrom(bundles[index], pieces_[index]);
    });
  }

 private:
  static bool IsLocalTable(const Source& source) {
    return source.table != nullptr && !source.is_remote;
  }

  absl::Status MakeBundles() {
    std::map<std::tuple<Source::Identity, Missing, bool>, size_t> places;
    for (size_t i = 0; i < plan_.features.size(); ++i) {
      const Feature& feature = plan_.features[i];
      if (feature.pools() && !CanPool(feature.source.dtype)) {
        return InvalidArgument(feature.label(), ": weights and pulled bags need floats, not ",
                               DTypeName(feature.source.dtype));
      }
      const auto [place, is_new] = places.try_emplace(
          {feature.source.identity, feature.missing, feature.whole}, plan_.bundles.size());
      if (is_new) plan_.bundles.emplace_back();
      plan_.bundles[place->second].features.push_back(static_cast<int>(i));
    }
    return absl::OkStatus();
  }

  Operation ReadOf(const Bundle& bundle) const {
    const Feature& first = plan_.first(bundle);
    const Source& source = first.source;
    Operation read;
    if (!first.whole) {
      read.code = source.table != nullptr ? LookupCode(first.missing) : OpCode::kSparseRead;
      read.indices = bundle.distinct.keys;
      read.frozen = true;
    }
    read.may_be_stale = manner_ != Manner::kPlainRead && source.optimizer().has_value();
    read.may_narrow = read.may_be_stale && source.dtype == DType::kFloat32;
    return read;
  }

  absl::Status FillFrom(const Bundle& bundle, const std::vector<Tensor>& pieces) {
    const Feature& first = plan_.first(bundle);
    if (first.whole) {
      for (const int index : bundle.features) {
        SW_ASSIGN_OR_RETURN(values_[index],
                            index == bundle.features[0] ? pieces[0] : Clone(pieces[0]));
      }
      return absl::OkStatus();
    }
    const int64_t bytes = first.source.row_bytes();
    std::vector<const char*> rows;
    rows.reserve(bundle.distinct.size());
    for (const Tensor& piece : pieces) {
      const int64_t count = piece.rank() > 0 ? piece.shape()[0] : 0;
      if (piece.num_bytes() != count * bytes) break;
      for (int64_t i = 0; i < count; ++i) rows.push_back(piece.data() + i * bytes);
    }
    if (static_cast<int64_t>(rows.size()) == bundle.distinct.size())
      return Fill(bundle, rows.data());
    return absl::DataLossError("a server's reply has the wrong shape");
  }

  absl::Status Fill(const Bundle& bundle, const char* const* rows) {
    const uint32_t* places = bundle.distinct.places.as<uint32_t>();
    for (const int index : bundle.features) {
      const Feature& feature = plan_.features[index];
      SW_ASSIGN_OR_RETURN(values_[index], ValueOf(feature, rows, places));
      places += feature.num_keys;
    }
    return absl::OkStatus();
  }

  Plan& plan_;
  std::vector<Tensor>& values_;
  const Manner manner_;
  RemoteBatch batch_;
  // By bundle: its distinct rows, in one or more pieces, or its whole variable.
  std::vector<std::vector<Tensor>> pieces_;
};

namespace {

// One operation does it all for a variable without weights, and for the rows of a local table.
absl::StatusOr<Tensor> ReadDirectly(const Scope& scope, const Feature& feature) {
  const Source& source = feature.source;
  if (feature.whole) return source.variable->Read(scope);
  Operation read{OpCode::kSparseRead, feature.keys};
  if (source.table != nullptr) {
    read.code = LookupCode(feature.missing);
    SW_ASSIGN_OR_RETURN(const std::vector<Tensor> rows, source.table->Run(scope, {{0, read}}));
    return rows[0].Reshape(feature.shape);
  }
  if (feature.pools()) {
    read.code = feature.pooling == PoolingMode::kSum ? OpCode::kPooledSum : OpCode::kPooledMean;
    const Keys starts = Keys(feature.bounds).first(feature.num_bags());
    SW_ASSIGN_OR_RETURN(read.value, Tensor::FromValues<int64_t>({feature.num_bags()}, starts));
  }
  SW_ASSIGN_OR_RETURN(const Tensor rows, source.variable->Read(scope, read));
  return rows.Reshape(feature.shape);
}

}  // namespace
}  // namespace exchange

Pulled::Pulled() : plan_(std::make_unique<exchange::Plan>()) {}
Pulled::~Pulled() = default;

absl::StatusOr<std::shared_ptr<Pulled>> Pulled::Start(const Scope& scope,
                                                      absl::Span<const Lookup> lookups,
                                                      exchange::Manner manner) {
  std::shared_ptr<Pulled> pulled(new Pulled());
  pulled->timeline_ = Timeline::Of(scope);
  const Timeline::Span span(pulled->timeline_, Timeline::Phase::kPull);
  exchange::Plan& plan = *pulled->plan_;
  pulled->puller_ = std::make_unique<exchange::Puller>(plan, pulled->values_, manner);
  const absl::Status begun = CatchAll([&] {
    SW_ASSIGN_OR_RETURN(plan, exchange::Plan::Of(scope, lookups));
    return pulled->puller_->Begin();
  });
  SW_RETURN_IF_ERROR(exchange::AgreeOnGroups(lookups, "pull", begun));
  SW_RETURN_IF_ERROR(pulled->puller_->Ask(scope));
  for (exchange::Feature& feature : plan.features) feature.keys = Tensor();
  if (manner != exchange::Manner::kPrefetch) SW_RETURN_IF_ERROR(pulled->Wait());
  return pulled;
}

absl::StatusOr<std::shared_ptr<Pulled>> Pulled::Create(const Scope& scope,
                                                       absl::Span<const Lookup> lookups) {
  return Start(scope, lookups, exchange::Manner::kPull);
}

absl::StatusOr<std::shared_ptr<Pulled>> Pulled::Prefetch(const Scope& scope,
                                                         absl::Span<const Lookup> lookups) {
  return Start(scope, lookups, exchange::Manner::kPrefetch);
}

absl::Status Pulled::Wait() {
  const std::lock_guard lock(mutex_);
  if (const std::unique_ptr<exchange::Puller> puller = std::move(puller_)) {
    const Timeline::Span span(timeline_, Timeline::Phase::kPull);
    outcome_ = CatchAll([&] { return puller->Finish(); });
    has_values_ = outcome_.ok();
  }
  return outcome_;
}

absl::StatusOr<Tensor> Read(const Scope& scope, const Lookup& lookup) {
  const bool direct = lookup.table != nullptr
                          ? lookup.table->is_local() && lookup.pooling == PoolingMode::kNone
                          : !lookup.weights;
  if (!direct) {
    SW_ASSIGN_OR_RETURN(const auto pulled,
                        Pulled::Start(scope, {&lookup, 1}, exchange::Manner::kPlainRead));
    return pulled->values()[0];
  }
  const auto feature = CatchAll([&] { return exchange::Feature::Of(scope, lookup); });
  SW_RETURN_IF_ERROR(exchange::AgreeOnGroups({&lookup, 1}, "lookup", feature.status()));
  return exchange::ReadDirectly(scope, *feature);
}

}  // namespace shardwise
