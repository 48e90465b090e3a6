#include "cc/rpc/cluster.h"

#include <algorithm>
#include <utility>

namespace shardwise::rpc {

Cluster::Cluster(std::shared_ptr<Transport> transport) : transport_(std::move(transport)) {}

std::vector<Member> Cluster::members() const {
  const std::lock_guard lock(mutex_);
  return members_;
}

void Cluster::Set(Member member) {
  const std::lock_guard lock(mutex_);
  if (const auto known = Find(member.name); known != members_.end()) {
    member.leaving |= known->leaving;
    *known = std::move(member);
  } else {
    members_.push_back(std::move(member));
  }
  Announce();
}

void Cluster::Retire(const std::string& name) {
  std::unique_lock lock(mutex_);
  const auto known = Find(name);
  if (known == members_.end()) return;
  known->leaving = true;
  Announce();
  const auto watchers = watchers_;
  lock.unlock();
  for (const auto& [watch, watcher] : watchers) {
    if (watcher.second) watcher.second(name);
  }
}

bool Cluster::Remove(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto known = Find(name);
  if (known == members_.end()) return false;
  members_.erase(known);
  Announce();
  return true;
}

void Cluster::End() {
  const std::lock_guard lock(mutex_);
  ended_ = true;
  Announce();
}

int64_t Cluster::Watch(Watcher watcher, LeaveWaiter await_leave) {
  const std::lock_guard lock(mutex_);
  watcher(members_);
  watchers_.emplace(++last_watch_, std::pair(std::move(watcher), std::move(await_leave)));
  return last_watch_;
}

void Cluster::Unwatch(int64_t watch) {
  const std::lock_guard lock(mutex_);
  watchers_.erase(watch);
}

std::vector<Member>::iterator Cluster::Find(const std::string& name) {
  return std::find_if(members_.begin(), members_.end(),
                      [&](const Member& member) { return member.name == name; });
}

void Cluster::Announce() {
  for (const auto& [watch, watcher] : watchers_) watcher.first(members_);
}

}  // namespace shardwise::rpc
