#include "cc/base/testing.h"
#include "cc/context/function.h"
#include "cc/context/scope.h"

namespace shardwise {
namespace {

struct Red : ScopePayload {};
struct Blue : ScopePayload {};

TEST(Scope, FindsTheInnermostPayloadOfAType) {
  const auto outer = std::make_shared<Red>();
  const auto inner = std::make_shared<Red>();
  const Scope scope = Scope().With(outer).With(inner).With(std::make_shared<Blue>());
  EXPECT_EQ(scope.Find<Red>(), inner.get());
  EXPECT_EQ(scope.FindScope<Red>()->parent().Find<Red>(), outer.get());
  EXPECT_EQ(scope.parent().Find<Blue>(), nullptr);
}

TEST(Function, RunsInItsScopeAndLeavesItOnFailure) {
  const Scope scope = Scope().With(std::make_shared<Red>());
  const auto function = Function::Create([&](const Scope&, const Value&) -> absl::StatusOr<Value> {
    EXPECT_EQ(CurrentScope(), scope);
    return InvalidArgument("no");
  });
  SW_EXPECT_ERROR(function->Call(scope, Value::Tuple({})), kInvalidArgument, "no");
  EXPECT_TRUE(CurrentScope().empty());
  SW_EXPECT_ERROR(function->Ref(), kFailedPrecondition, "without a name");
}

TEST(Function, ARefWithAPayloadIsLoadedOnce) {
  int loads = 0;
  const auto loader = Function::Create([&](const Scope&, const Value& args) {
    ++loads;
    return Value(Function::Create([args](const Scope&, const Value&) { return args.items()[0]; }));
  });
  SW_ASSERT_OK(RegisterFunction("constant", loader));
  const auto seven = Function::FromRef({"constant", Value::Int(7)});
  for (int i = 0; i < 2; ++i) EXPECT_EQ(seven->Call({}, Value::Tuple({})).value().int_value(), 7);
  EXPECT_EQ(loads, 1);
  SW_ASSERT_OK(RegisterFunction("constant", nullptr));
}

}  // namespace
}  // namespace shardwise
