// A function in any language, and how it travels to another process.
//
// Code never travels by itself. A function is sent as a FunctionRef, and the other process looks
// its name up in its own registry. If the ref has a payload, what is registered there is a loader:
// it is called with the payload, and returns the function. Python's pickles travel that way, with
// the objects that they capture beside them in the payload.

#ifndef SHARDWISE_CC_CONTEXT_FUNCTION_H_
#define SHARDWISE_CC_CONTEXT_FUNCTION_H_

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/context/scope.h"

namespace shardwise {

struct FunctionRef {
  std::string name;
  Value payload;  // None for a function that is registered itself.
};

// Thread-safe if its body is.
class Function final : public Object {
 public:
  // `args` is a tuple; or, if there are keyword arguments, {"args": tuple, "kwargs": dict}.
  using Body = std::function<absl::StatusOr<Value>(const Scope& scope, const Value& args)>;
  using Serializer = std::function<absl::StatusOr<Value>()>;

  // Without a name it cannot travel. With a serializer, `name` is its loader's.
  static std::shared_ptr<Function> Create(Body body, std::string name = "",
                                          Serializer serializer = nullptr);

  // A function known only by its ref, which is resolved wherever it is first called.
  static std::shared_ptr<Function> FromRef(FunctionRef ref);

  const char* type_name() const override { return "function"; }
  const std::string& name() const { return name_; }
  bool has_body() const { return body_ != nullptr; }

  // Runs the body on this thread, with `scope` as the thread's own. Hold no lock. A ref that
  // nothing here is registered for is NOT_FOUND.
  absl::StatusOr<Value> Call(const Scope& scope, const Value& args) const;

  // Finds what a ref stands for, as a call would, and fails as that would.
  absl::Status Load() const { return body_ ? absl::OkStatus() : Resolve().status(); }

  // How it travels, or FAILED_PRECONDITION. The first success is kept, and lives as long as this.
  // It may call the serializer, so hold no lock.
  absl::StatusOr<const FunctionRef*> Ref() const;

 private:
  Function() = default;
  absl::StatusOr<std::shared_ptr<Function>> Resolve() const;

  Body body_;
  std::string name_;
  Serializer serializer_;

  mutable std::mutex mutex_;
  mutable std::unique_ptr<const FunctionRef> ref_;
  mutable std::shared_ptr<Function> loaded_;
};

// INVALID_ARGUMENT unless `args` has one of the two forms that a Function::Body takes.
absl::Status CheckArguments(const Value& args);

// Adds to the process's registry, replacing what had that name. A null function removes it.
absl::Status RegisterFunction(const std::string& name, std::shared_ptr<Function> function);

}  // namespace shardwise

#endif  // SHARDWISE_CC_CONTEXT_FUNCTION_H_
