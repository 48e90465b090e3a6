// Parses the command line, runs the command, and turns its outcome into an exit status.

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <map>
#include <type_traits>

#include "shardwise/base.h"
#include "tools/cli/frame/command.h"

namespace shardwise::cli {
namespace {

enum ExitStatus : uint8_t { kDone = 0, kFailed = 1, kBadUsage = 2 };

struct Entry {
  const char* summary;
  std::unique_ptr<Command> command;
};

std::map<std::string, Entry>& Commands() {
  static std::map<std::string, Entry> commands;
  return commands;
}

class ParserFlags : public Flags {
 public:
  explicit ParserFlags(CLI::App* app) : app_(app) {}

  void Optional(const std::string& name, Target target, const std::string& help) override {
    Add(name, target, help);
  }
  void Required(const std::string& name, Target target, const std::string& help) override {
    Add(name, target, help)->required();
  }
  void Footer(const std::string& text) override { app_->footer(text); }

 private:
  CLI::Option* Add(const std::string& spelling, Target target, const std::string& help) {
    const size_t space = spelling.find(' ');
    const std::string name = spelling.substr(0, space);
    CLI::Option* option = std::visit(
        [&](auto* value) {
          using T = std::remove_pointer_t<decltype(value)>;
          if constexpr (std::is_same_v<T, bool>) {
            return app_->add_flag(name, *value, help);
          } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
            return app_->add_option(name, *value, help)->allow_extra_args(false);
          } else {
            CLI::Option* added = app_->add_option(name, *value, help);
            return *value == T() ? added : added->capture_default_str();
          }
        },
        target);
    if (space != std::string::npos) option->type_name(spelling.substr(space + 1));
    if (name[0] != '-') option->type_name("");
    return option;
  }

  CLI::App* app_;
};

int Report(ExitStatus status, const std::string& program, const char* message) {
  std::cerr << program << ": " << message << '\n';
  if (status == kBadUsage) std::cerr << "See '" << program << " --help'.\n";
  return status;
}

int Main(int argc, char** argv) {
  std::string program = "shardwise";
  CLI::App app("Spreads arrays, variables and datasets over devices and machines.", program);
  try {
    app.set_version_flag("--version", program + " " + sw_version());
    app.require_subcommand(0, 1);
    for (auto& [name, entry] : Commands()) {
      ParserFlags flags(app.add_subcommand(name, entry.summary));
      entry.command->Declare(flags);
    }
    if (argc < 2) {
      std::cerr << app.help();
      return kBadUsage;
    }
    const auto chosen = Commands().find(argv[1]);
    if (chosen != Commands().end()) program += " " + chosen->first;
    app.parse(argc, argv);
    if (chosen == Commands().end()) throw UsageError("the first argument must be a command");
    chosen->second.command->Run();
    if (!std::cout.flush() || std::fflush(stdout) != 0) throw Failure("cannot write the output");
    return kDone;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return Report(kBadUsage, program, error.what());
  } catch (const UsageError& error) {
    return Report(kBadUsage, program, error.what());
  } catch (const std::exception& error) {
    return Report(kFailed, program, error.what());
  }
}

}  // namespace

void Register(const char* name, const char* summary, std::unique_ptr<Command> command) {
  Commands()[name] = {summary, std::move(command)};
}

}  // namespace shardwise::cli

int main(int argc, char** argv) {
  (void)std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then an error, like a full disk.
  return shardwise::cli::Main(argc, argv);
}
