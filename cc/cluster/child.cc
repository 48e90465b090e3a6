#include "cc/cluster/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <map>
#include <thread>
#include <utility>

#include "absl/strings/numbers.h"
#include "cc/base/status.h"

namespace shardwise::cluster {
namespace {

// Holds the parent's pid, by which the child knows that the descriptor is really the link.
constexpr char kParentVariable[] = "SHARDWISE_PARENT";
constexpr int kLinkDescriptor = 100;  // Above what a wrapper script would redirect.

// -1 before Linux 5.3.
int OpenPidfd(pid_t pid) {
  constexpr int kPidfdOpen = 434;  // On every processor. The headers of glibc 2.28 lack it.
  return static_cast<int>(syscall(kPidfdOpen, pid, 0));
}

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> OverOwnEnvironment(const std::vector<std::string>& entries) {
  std::map<std::string, std::string> by_name;
  const auto add = [&](const std::string& entry) {
    by_name[entry.substr(0, entry.find('='))] = entry;
  };
  for (char** entry = environ; *entry != nullptr; ++entry) add(*entry);
  for (const std::string& entry : entries) add(entry);
  std::vector<std::string> merged;
  merged.reserve(by_name.size());
  for (auto& [name, entry] : by_name) merged.push_back(std::move(entry));
  return merged;
}

// Returns an error number, or zero.
int SpawnWithLink(const std::vector<char*>& argv, const std::vector<char*>& envp, int link,
                  pid_t* pid) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, link, kLinkDescriptor);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const int error = posix_spawnp(pid, argv[0], &actions, &attributes, argv.data(), envp.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

pid_t ParentPid() {
  pid_t pid = 0;
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool linked =
      absl::SimpleAtoi(absl::NullSafeStringView(std::getenv(kParentVariable)), &pid) &&
      getsockopt(kLinkDescriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid == pid;
  return linked ? pid : 0;
}

// The parent never writes, so the link is readable only once it is closed. A fork of the parent can
// hold it open, which is why the process is watched as well.
void EndWithParent(pid_t parent) {
  pollfd polls[] = {{kLinkDescriptor, POLLIN, 0}, {OpenPidfd(parent), POLLIN, 0}};
  while (poll(polls, 2, -1) < 0) {
  }
  if (getpgrp() == getpid()) kill(0, SIGKILL);  // With whatever its functions started.
  _exit(EXIT_FAILURE);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Child>> Child::Spawn(const std::vector<std::string>& command,
                                                    std::vector<std::string> environment) {
  if (sysconf(_SC_OPEN_MAX) <= kLinkDescriptor) {
    return Error(absl::StatusCode::kResourceExhausted, "a local cluster needs more than ",
                 kLinkDescriptor, " file descriptors; raise `ulimit -n`");
  }
  environment.push_back(absl::StrCat(kParentVariable, "=", getpid()));
  environment = OverOwnEnvironment(environment);
  const std::vector<char*> argv = Pointers(command);
  const std::vector<char*> envp = Pointers(environment);
  std::unique_ptr<Child> child(new Child);
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return ErrnoError(errno, "cannot make a socket for a local process");
  }
  child->socket_ = ends[0];
  pid_t pid = 0;
  const int error = SpawnWithLink(argv, envp, ends[1], &pid);
  close(ends[1]);
  if (error != 0) return ErrnoError(error, "cannot start '" + command[0] + "'");
  child->pid_ = pid;
  child->pidfd_ = OpenPidfd(pid);
  return child;
}

Child::~Child() {
  if (pid_ != 0) End();
  if (socket_ >= 0) close(socket_);
  if (pidfd_ >= 0) close(pidfd_);
}

std::string Child::address() const {
  const size_t end = said_.find('\n');
  return end == std::string::npos ? "" : said_.substr(0, end);
}

void Child::AddPolls(std::vector<pollfd>& polls) const {
  polls.push_back({socket_, POLLIN, 0});
  polls.push_back({pidfd_, POLLIN, 0});
}

bool Child::Update() {
  char buffer[256];
  const ssize_t size = recv(socket_, buffer, sizeof buffer, MSG_DONTWAIT);
  if (size > 0) said_.append(buffer, size);
  if (size == 0 && pidfd_ >= 0) close(std::exchange(socket_, -1));  // Its status is still to come.
  pollfd ended{pidfd_, POLLIN, 0};
  return pidfd_ >= 0 ? poll(&ended, 1, 0) <= 0 : size != 0;
}

void Child::Signal(int number) const { kill(-pid_, number); }

std::string Child::End() {
  Signal(SIGKILL);
  kill(pid_, SIGKILL);  // In case it left its group.
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  return WIFSIGNALED(status) ? absl::StrCat("was killed by signal ", WTERMSIG(status))
                             : absl::StrCat("exited with status ", WEXITSTATUS(status));
}

bool HasParentCluster() { return ParentPid() != 0; }

absl::Status ReportToParent(const std::string& address) {
  const std::string line = address + "\n";
  fcntl(kLinkDescriptor, F_SETFD, FD_CLOEXEC);
  std::thread(EndWithParent, ParentPid()).detach();
  if (send(kLinkDescriptor, line.data(), line.size(), MSG_NOSIGNAL) < 0) {
    return ErrnoError(errno, "cannot reach the local cluster that started this process");
  }
  return absl::OkStatus();
}

}  // namespace shardwise::cluster
