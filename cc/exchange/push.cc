// A push first checks and sums every gradient, and finds room in local tables. Only then does it
// change anything: on the servers, which take all of it or none, and then here.

#include <algorithm>
#include <map>
#include <utility>

#include "cc/base/status.h"
#include "cc/exchange/exchange.h"
#include "cc/exchange/gradients.h"
#include "cc/exchange/plan.h"
#include "cc/exchange/remote_batch.h"

namespace shardwise {
namespace exchange {
namespace {

class Pusher {
 public:
  explicit Pusher(const Plan& plan) : plan_(plan) {}

  absl::Status Prepare(Gradients given) {
    SW_RETURN_IF_ERROR(MakeBundles(given));
    steps_.resize(bundles_.size());
    table_writes_.resize(bundles_.size());
    for (const Bundle& bundle : bundles_) ExpectSums(bundle);
    SW_RETURN_IF_ERROR(plan_.ForEach(bundles_, [&](size_t index) { return PrepareStep(index); }));
    for (size_t i = 0; i < bundles_.size(); ++i) {
      const Source& source = plan_.first(bundles_[i]).source;
      if (!source.is_remote) continue;
      if (source.table != nullptr) {
        remote_.Add(*source.table, Table::Deal(bundles_[i].distinct, steps_[i]));
      } else {
        SW_RETURN_IF_ERROR(remote_.Add(*source.variable, steps_[i]));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Apply(const Scope& scope) {
    remote_.Start(scope);
    SW_RETURN_IF_ERROR(remote_.AwaitWrites());
    bool any_table = false;
    for (size_t i = 0; i < bundles_.size(); ++i) {
      const Source& source = plan_.first(bundles_[i]).source;
      any_table |= table_writes_[i].has_value();
      if (source.is_remote || source.table != nullptr) continue;
      SW_RETURN_IF_ERROR(source.variable->Write(scope, steps_[i]));
    }
    if (!any_table) return absl::OkStatus();
    return plan_.ForEach(bundles_, [&](size_t i) {
      if (table_writes_[i]) plan_.first(bundles_[i]).source.table->Apply(*table_writes_[i]);
      return absl::OkStatus();
    });
  }

 private:
  // One for each source that has a gradient.
  absl::Status MakeBundles(Gradients given) {
    if (given.size() != plan_.features.size()) {
      return InvalidArgument("there are ", plan_.features.size(), " lookups, but ", given.size(),
                             " gradients");
    }
    gradients_.resize(given.size());
    std::map<Source::Identity, size_t> places;
    for (size_t i = 0; i < given.size(); ++i) {
      if (!given[i]) continue;
      SW_ASSIGN_OR_RETURN(gradients_[i], CheckGradient(plan_.features[i], *given[i]));
      const auto [place, is_new] =
          places.try_emplace(plan_.features[i].source.identity, bundles_.size());
      if (is_new) bundles_.emplace_back();
      bundles_[place->second].features.push_back(static_cast<int>(i));
    }
    pulled_in_.resize(given.size());
    for (const Bundle& pulled : plan_.bundles) {
      for (const int index : pulled.features) pulled_in_[index] = &pulled;
    }
    return absl::OkStatus();
  }

  // Only after a pull is their size known so early.
  void ExpectSums(const Bundle& bundle) {
    const Bundle* pulled = pulled_in_[bundle.features[0]];
    const Source& source = plan_.first(bundle).source;
    if (!source.is_remote || pulled == nullptr || !pulled->distinct.keys.has_value()) return;
    parcel_.Expect(pulled->distinct.size() * source.width * DTypeSize(SumType(source.dtype)));
  }

  absl::Status PrepareStep(size_t index) {
    Bundle& bundle = bundles_[index];
    SW_RETURN_IF_ERROR(Route(bundle));
    TableWrite::Shortcuts shortcuts{bundle.found, nullptr};
    SW_ASSIGN_OR_RETURN(steps_[index],
                        SumGradients(plan_, bundle, gradients_, parcel_, shortcuts.unsummed));
    const Source& source = plan_.first(bundle).source;
    if (source.table == nullptr || source.is_remote) return absl::OkStatus();
    absl::StatusOr<TableWrite> write = source.table->Plan(steps_[index], std::move(shortcuts));
    if (!write.ok()) return plan_.Blame(bundle, write.status());
    table_writes_[index] = *std::move(write);
    return absl::OkStatus();
  }

  // Usually the same features were pulled as one bundle, and its routing serves again.
  absl::Status Route(Bundle& bundle) const {
    const Bundle* pulled = pulled_in_[bundle.features[0]];
    if (pulled == nullptr) return plan_.Route(bundle);
    if (pulled->features == bundle.features) {
      bundle.distinct = pulled->distinct;
      bundle.found = pulled->found;
      return absl::OkStatus();
    }
    std::vector<int64_t> keys;
    bool any_rows = false;
    for (const int index : bundle.features) {
      if (plan_.features[index].whole) continue;
      any_rows = true;
      AppendPulledKeys(index, keys);
    }
    if (!any_rows) return absl::OkStatus();
    SW_ASSIGN_OR_RETURN(bundle.distinct,
                        DistinctKeys::Of({keys}, plan_.first(bundle).source.key_shards()));
    return absl::OkStatus();
  }

  void AppendPulledKeys(int feature, std::vector<int64_t>& keys) const {
    const Bundle& pulled = *pulled_in_[feature];
    const uint32_t* places = pulled.distinct.places.as<uint32_t>();
    for (const int earlier : pulled.features) {
      if (earlier < feature) places += plan_.features[earlier].num_keys;
    }
    for (const uint32_t place : absl::MakeSpan(places, plan_.features[feature].num_keys)) {
      keys.push_back(pulled.distinct.keys.as<int64_t>()[place]);
    }
  }

  const Plan& plan_;
  std::vector<Tensor> gradients_;         // By feature, as is the next.
  std::vector<const Bundle*> pulled_in_;  // Null without a pull.
  std::vector<Bundle> bundles_;
  std::vector<Operation> steps_;  // By bundle, as is the next.
  std::vector<std::optional<TableWrite>> table_writes_;
  Parcel parcel_;
  RemoteBatch remote_;
};

absl::Status AlreadyPushed(const Plan& plan) {
  return FailedPrecondition(
      "this pull", plan.features.empty() ? "" : ", of " + plan.features[0].label() + ",",
      " was pushed already, and a second push would count its batch twice; pull again");
}

}  // namespace
}  // namespace exchange

absl::Status Pulled::Push(const Scope& scope, Gradients gradients) {
  const Timeline::Span span(Timeline::Of(scope), Timeline::Phase::kPush);
  exchange::Pusher pusher(*plan_);
  const absl::Status prepared = CatchAll([&] {
    SW_RETURN_IF_ERROR(Wait());
    return pushed_ ? exchange::AlreadyPushed(*plan_) : pusher.Prepare(gradients);
  });
  absl::InlinedVector<const AbstractVariable*, 32> variables;
  for (const auto& feature : plan_->features) variables.push_back(feature.source.variable.get());
  SW_RETURN_IF_ERROR(exchange::AgreeOnGroups(variables, "push", prepared));
  return pushed_.exchange(true) ? exchange::AlreadyPushed(*plan_) : pusher.Apply(scope);
}

absl::Status Push(const Scope& scope, absl::Span<const Lookup> lookups, Gradients gradients) {
  const Timeline::Span span(Timeline::Of(scope), Timeline::Phase::kPush);
  exchange::Plan plan;
  exchange::Pusher pusher(plan);
  const absl::Status prepared = CatchAll([&] {
    SW_ASSIGN_OR_RETURN(plan, exchange::Plan::Of(scope, lookups));
    return pusher.Prepare(gradients);
  });
  SW_RETURN_IF_ERROR(exchange::AgreeOnGroups(lookups, "push", prepared));
  return pusher.Apply(scope);
}

}  // namespace shardwise
