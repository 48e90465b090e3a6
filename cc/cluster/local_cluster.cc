// One thread watches all children, and sleeps until one reports, ends, or is due to be restarted. A
// process that had served is restarted at once; one that keeps failing to, ever more slowly.

#include "cc/cluster/local_cluster.h"

#include <dlfcn.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <list>
#include <thread>

#include "cc/base/segment_pool.h"
#include "cc/base/status.h"
#include "cc/base/thread_pool.h"
#include "cc/cluster/child.h"
#include "cc/cluster/launcher.h"
#include "cc/cluster/listing.h"
#include "cc/rpc/grpc/transport.h"

namespace shardwise::cluster {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr milliseconds kFirstDelay(100);
constexpr milliseconds kLongestDelay(5000);

// The tool that was installed with this library, or else whichever is on the PATH.
std::string ToolPath() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&ToolPath), &library) != 0 && library.dli_fname != nullptr) {
    const std::string path = library.dli_fname;
    std::string tool = path.substr(0, path.rfind('/') + 1) + "../bin/shardwise";
    if (path.find('/') != std::string::npos && access(tool.c_str(), X_OK) == 0) return tool;
  }
  return "shardwise";
}

class LocalCluster final : public Cluster {
 public:
  LocalCluster(std::shared_ptr<rpc::Transport> transport, const rpc::Credentials& credentials,
               LocalOptions options)
      : Cluster(std::move(transport), credentials), options_(std::move(options)) {
    listing_watch_ = Watch([listing = std::make_shared<Listing>(credentials.token)](
                               const auto& members) { listing->Update(members); });
  }

  ~LocalCluster() override {
    Close();
    close(wake_);
  }

  absl::Status Start() {
    if (wake_ < 0) return ErrnoError(errno, "cannot start a local cluster");
    for (int i = 0; i < options_.workers; ++i) SW_RETURN_IF_ERROR(Add(rpc::Role::kWorker));
    for (int i = 0; i < options_.parameter_servers; ++i) {
      SW_RETURN_IF_ERROR(Add(rpc::Role::kParameterServer));
    }
    supervisor_ = std::thread([this] { Supervise(); });
    return absl::OkStatus();
  }

  std::optional<int> Pid(const std::string& name) const override {
    const std::lock_guard lock(mutex_);
    for (const Process& process : processes_) {
      if (process.member.name == name && process.child) return process.child->pid();
    }
    return std::nullopt;
  }

  absl::StatusOr<std::string> AddMember(rpc::Role role) override {
    const std::lock_guard lock(mutex_);
    if (closed_) return FailedPrecondition("the cluster is closed");
    SW_RETURN_IF_ERROR(Add(role));
    eventfd_write(wake_, 1);
    return processes_.back().member.name;
  }

  absl::Status RemoveMember(const std::string& name) override {
    std::unique_lock lock(mutex_);
    const auto process = std::find_if(processes_.begin(), processes_.end(),
                                      [&](const Process& p) { return p.member.name == name; });
    if (process == processes_.end()) return Cluster::RemoveMember(name);
    process->leaving = true;
    if (process->child) process->child->Signal(SIGTERM);
    eventfd_write(wake_, 1);
    lock.unlock();
    Retire(name);  // It stays a member while it drains.
    return absl::OkStatus();
  }

  void Close() override {
    std::call_once(close_once_, [this] {
      std::unique_lock lock(mutex_);
      closed_ = true;
      lock.unlock();
      eventfd_write(wake_, 1);
      if (supervisor_.joinable()) supervisor_.join();
      lock.lock();
      for (Process& process : processes_) {
        if (process.child) process.child->Signal(SIGKILL);
        Remove(process.member.name);
      }
      processes_.clear();
      Unwatch(listing_watch_);
      SetFailure(FailedPrecondition("the cluster is closed"));
    });
  }

 private:
  struct Process {
    rpc::Member member;
    std::unique_ptr<Child> child = nullptr;
    Clock::time_point restart_at = Clock::time_point::max();
    milliseconds delay{0};
    bool has_served = false;
    bool leaving = false;
  };

  absl::Status Add(rpc::Role role) {
    const int index = (role == rpc::Role::kWorker ? next_worker_ : next_server_)++;
    Process process{{role, MemberName(role, index), ""}};
    SW_RETURN_IF_ERROR(Spawn(process));
    Set(process.member);
    processes_.push_back(std::move(process));
    return absl::OkStatus();
  }

  absl::Status Spawn(Process& process) {
    const bool is_worker = process.member.role == rpc::Role::kWorker;
    std::vector<std::string> environment = options_.environment;
    environment.push_back(absl::StrCat(kRoleVariable, "=", RoleName(process.member.role)));
    SW_ASSIGN_OR_RETURN(process.child, Child::Spawn(is_worker ? options_.worker_command
                                                              : options_.parameter_server_command,
                                                    std::move(environment)));
    return absl::OkStatus();
  }

  void SetAddress(Process& process, std::string address) {
    if (process.member.address == address) return;
    process.member.address = std::move(address);
    Set(process.member);
  }

  void ScheduleRestart(Process& process, const std::string& how) {
    const bool was_serving = !process.member.address.empty();
    SetAddress(process, "");
    process.delay =
        was_serving ? milliseconds(0) : std::clamp(2 * process.delay, kFirstDelay, kLongestDelay);
    if (process.leaving) return;
    if (!process.has_served) {
      SetFailure(Error(absl::StatusCode::kUnavailable, process.member.name, " ", how,
                       " before it served; its own output says why"));
    } else if (options_.restart) {
      process.restart_at = Clock::now() + process.delay;
    }
  }

  void Tend(Process& process) {
    if (process.child) {
      const bool is_running = process.child->Update();
      SetAddress(process, process.child->address());
      process.has_served |= !process.member.address.empty();
      if (!is_running) ScheduleRestart(process, std::exchange(process.child, nullptr)->End());
    }
    if (process.restart_at <= Clock::now() && !process.leaving) {
      process.restart_at = Clock::time_point::max();
      if (!Spawn(process).ok()) ScheduleRestart(process, "could not be started");
    }
  }

  void Supervise() try {
    std::unique_lock lock(mutex_);
    while (!closed_) {
      std::vector<pollfd> polls = {{wake_, POLLIN, 0}};
      bool is_restart_due = false;
      for (Process& process : processes_) {
        Tend(process);
        if (process.child) process.child->AddPolls(polls);
        is_restart_due |= process.restart_at != Clock::time_point::max();
      }
      processes_.remove_if([this](const Process& process) {
        return process.leaving && !process.child && Remove(process.member.name);
      });
      lock.unlock();
      poll(polls.data(), polls.size(), is_restart_due ? static_cast<int>(kFirstDelay.count()) : -1);
      eventfd_t ignored = 0;
      eventfd_read(wake_, &ignored);
      lock.lock();
    }
  } catch (...) {
    SetFailure(CurrentExceptionToStatus());
  }

  const LocalOptions options_;
  const int wake_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  std::thread supervisor_;
  std::once_flag close_once_;
  int64_t listing_watch_ = 0;

  mutable std::mutex mutex_;
  std::list<Process> processes_;
  int next_worker_ = 0;
  int next_server_ = 0;
  bool closed_ = false;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Cluster>> StartLocalCluster(LocalOptions options) {
  for (const int count : {options.workers, options.parameter_servers}) {
    if (count < 0 || count > kMaxLocalProcesses) {
      return InvalidArgument("a local cluster has 0 to ", kMaxLocalProcesses,
                             " workers, and as many parameter servers, not ", count);
    }
  }
  if (options.worker_command.empty()) options.worker_command = {ToolPath(), "serve"};
  if (options.parameter_server_command.empty()) {
    options.parameter_server_command = options.worker_command;
  }
  if (std::getenv("OMP_NUM_THREADS") == nullptr) {
    // Each worker's BLAS would start a thread for every core. The caller's entries come later, and
    // win.
    const int share = std::max(ThreadCount() / std::max(options.workers, 1), 1);
    options.environment.insert(options.environment.begin(),
                               absl::StrCat("OMP_NUM_THREADS=", share));
  }
  options.environment.insert(
      options.environment.begin(),
      absl::StrCat("SHARDWISE_SHARED_MEMORY=", SharedMemoryEnabled() ? 1 : 0));
  rpc::Credentials credentials;
  SW_ASSIGN_OR_RETURN(credentials.token, rpc::GenerateToken());
  options.environment.push_back("SHARDWISE_TOKEN=" + credentials.token);
  options.environment.emplace_back("SHARDWISE_CREDENTIALS=");
  SW_ASSIGN_OR_RETURN(auto transport, rpc::NewGrpcTransport(credentials));
  auto cluster = std::make_shared<LocalCluster>(transport, credentials, std::move(options));
  SW_RETURN_IF_ERROR(cluster->Start());
  return cluster;
}

}  // namespace shardwise::cluster
