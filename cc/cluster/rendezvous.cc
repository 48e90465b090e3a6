#include "cc/cluster/rendezvous.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>
#include <future>
#include <iostream>
#include <thread>
#include <utility>

#include "cc/base/status.h"

namespace shardwise::cluster {
namespace {

// Shared file systems send no notice of a change.
constexpr std::chrono::milliseconds kCoordinatorPeriod(200);
constexpr std::chrono::milliseconds kServerPeriod(1000);
constexpr int kTicksPerHeartbeat = 10;
constexpr char kCoordinator[] = "coordinator";

// Empty if the file is absent, or has no newline because it is being written.
std::string ReadLine(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::string line;
  return std::getline(file, line) && !file.eof() ? line : "";
}

// Calls a function now and then, on its own thread, until it returns false or this is destroyed.
class Ticker {
 public:
  Ticker(std::chrono::milliseconds period, std::function<bool()> tick)
      : thread_([period, tick = std::move(tick), stop = stop_.get_future()] {
          while (tick() && stop.wait_for(period) == std::future_status::timeout) {
          }
        }) {}

  ~Ticker() {
    stop_.set_value();
    thread_.join();
  }

 private:
  std::promise<void> stop_;
  std::thread thread_;
};

// A file of the folder, locked so that a second job cannot use the same one.
class Claim {
 public:
  static absl::StatusOr<std::shared_ptr<Claim>> Make(const std::string& folder,
                                                     const std::string& name) {
    std::error_code error;
    auto claim = std::make_shared<Claim>();
    claim->path_ = std::filesystem::absolute(folder, error) / name;
    mkdir(folder.c_str(), 0700);
    claim->file_ = open(claim->path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (claim->file_ < 0) {
      return ErrnoError(errno, "set SHARDWISE_RENDEZVOUS to a folder that all ranks can write; " +
                                   claim->path_.string());
    }
    if (flock(claim->file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      return FailedPrecondition("another job is using ", folder,
                                "; give this one a SHARDWISE_RENDEZVOUS of its own");
    }
    return claim;
  }

  ~Claim() { close(file_); }

  const std::filesystem::path& path() const { return path_; }

  absl::Status Write(const std::string& line) const {
    const bool ok =
        ftruncate(file_, 0) == 0 &&
        pwrite(file_, line.data(), line.size(), 0) == static_cast<ssize_t>(line.size()) &&
        fsync(file_) == 0;
    return ok ? absl::OkStatus() : ErrnoError(errno, "cannot write " + path_.string());
  }

 private:
  std::filesystem::path path_;
  int file_ = -1;
};

class RendezvousCluster final : public Cluster {
 public:
  using Cluster::Cluster;
  ~RendezvousCluster() override { Close(); }

  void Start(std::shared_ptr<Claim> claim) {
    claim_ = std::move(claim);
    ticker_.emplace(kCoordinatorPeriod, [this, ticks = int64_t{0}]() mutable {
      if (ticks++ % kTicksPerHeartbeat == 0) claim_->Write(absl::StrCat(ticks, "\n")).IgnoreError();
      for (rpc::Member& member : members()) Read(std::move(member));
      return true;
    });
  }

  void Close() override {
    std::call_once(closed_, [this] {
      ticker_.reset();
      std::error_code ignored;
      const std::filesystem::path folder = claim_->path().parent_path();
      for (const rpc::Member& member : members()) remove(folder / member.name, ignored);
      remove(claim_->path(), ignored);
      remove(folder, ignored);  // Only if nothing else is in it.
    });
  }

 private:
  void Read(rpc::Member member) {
    const std::string address = ReadLine(claim_->path().parent_path() / member.name);
    if (address.empty() || address == member.address) return;
    member.address = address;
    if (absl::Status status = SetChecked(member); !status.ok()) SetFailure(std::move(status));
  }

  std::shared_ptr<Claim> claim_;
  std::optional<Ticker> ticker_;
  std::once_flag closed_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<void>> PostAddress(const std::string& folder,
                                                  const std::string& name,
                                                  const std::string& address,
                                                  std::chrono::seconds patience) {
  SW_ASSIGN_OR_RETURN(const std::shared_ptr<Claim> claim, Claim::Make(folder, name));
  SW_RETURN_IF_ERROR(claim->Write(address + "\n"));
  using Clock = std::chrono::steady_clock;
  auto tick = [claim, patience, heartbeat = std::string(), heard = Clock::now()]() mutable {
    const std::string latest = ReadLine(claim->path().parent_path() / kCoordinator);
    if (std::exchange(heartbeat, latest) != latest) heard = Clock::now();
    const bool removed = access(claim->path().c_str(), F_OK) != 0 && errno == ENOENT;
    if (!removed && Clock::now() - heard < patience) return true;
    if (!removed) {
      std::cerr << absl::StrCat("shardwise: no sign of the coordinator for ", patience.count(),
                                " s (SHARDWISE_COORDINATOR_TIMEOUT), so this server ends\n");
    }
    kill(getpid(), SIGTERM);
    return false;
  };
  return std::make_shared<Ticker>(kServerPeriod, std::move(tick));
}

absl::StatusOr<std::shared_ptr<Cluster>> WatchRendezvous(std::shared_ptr<rpc::Transport> transport,
                                                         const rpc::Credentials& credentials,
                                                         const std::string& folder,
                                                         const std::vector<rpc::Member>& members) {
  SW_ASSIGN_OR_RETURN(std::shared_ptr<Claim> claim, Claim::Make(folder, kCoordinator));
  auto cluster = std::make_shared<RendezvousCluster>(std::move(transport), credentials);
  for (const rpc::Member& member : members) cluster->Set(member);
  cluster->Start(std::move(claim));
  return cluster;
}

}  // namespace shardwise::cluster
