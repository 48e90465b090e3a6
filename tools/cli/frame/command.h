// A command of the `shardwise` tool. Define one, and register it in the same file:
//
//   class Verify : public Command {
//     void Declare(Flags& flags) override { flags.Required("PATH", &path_, "What to check"); }
//     void Run() override { Check(sw_verify(path_.data(), path_.size())); }
//     std::string path_;
//   };
//   const Registration<Verify> kVerify("verify", "Check a checkpoint");

#ifndef SHARDWISE_TOOLS_CLI_FRAME_COMMAND_H_
#define SHARDWISE_TOOLS_CLI_FRAME_COMMAND_H_

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace shardwise::cli {

// Thrown to end the tool with a message. Bad data or a failure is exit status 1, bad usage 2.
class Failure : public std::runtime_error {
  using std::runtime_error::runtime_error;
};
class UsageError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Where a command says what it takes. A target's value beforehand is its default.
class Flags {
 public:
  // A bool is a switch, and a vector is an option that may be repeated.
  using Target = std::variant<bool*, int64_t*, double*, std::string*, std::vector<std::string>*>;

  virtual ~Flags() = default;

  // `name` is "--name", "--name VALUE" to name its value in the help, or "NAME" for a positional.
  virtual void Optional(const std::string& name, Target target, const std::string& help) = 0;
  virtual void Required(const std::string& name, Target target, const std::string& help) = 0;

  // Text for the end of the command's help.
  virtual void Footer(const std::string& text) = 0;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void Declare(Flags& flags) = 0;
  virtual void Run() = 0;
};

void Register(const char* name, const char* summary, std::unique_ptr<Command> command);

template <typename T>
struct Registration {
  Registration(const char* name, const char* summary) noexcept {
    Register(name, summary, std::make_unique<T>());
  }
};

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_FRAME_COMMAND_H_
