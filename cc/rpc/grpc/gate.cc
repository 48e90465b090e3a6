#include "cc/rpc/grpc/gate.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"

namespace shardwise::rpc {
namespace {

using Steady = std::chrono::steady_clock;

constexpr int kPauseMilliseconds = 10;
constexpr int kSweepMilliseconds = 100;

void SetOption(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

// 0 unless `descriptor` is a socket.
ino_t InodeOf(int descriptor) {
  struct stat file{};
  return fstat(descriptor, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

// Both families keep the port in the same place.
in_port_t& PortOf(sockaddr_storage& address) {
  return reinterpret_cast<sockaddr_in&>(address).sin_port;
}

// Returns the socket and sets `port`, or returns -1 and sets errno.
int Listen(const addrinfo& where, int& port) {
  const int listener = socket(where.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (listener < 0) return -1;
  SetOption(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  if (where.ai_family == AF_INET6) SetOption(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  sockaddr_storage address{};
  std::memcpy(&address, where.ai_addr, where.ai_addrlen);
  PortOf(address) = htons(port);
  auto* const general = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = where.ai_addrlen;
  if (bind(listener, general, size) != 0 || listen(listener, INT32_MAX) != 0 ||
      getsockname(listener, general, &size) != 0) {
    const int error = errno;
    close(listener);
    errno = error;
    return -1;
  }
  port = ntohs(PortOf(address));
  return listener;
}

// Adds a socket for each address of `host` that is this machine's. Returns an error number.
int ListenOnHost(const std::string& host, int& port, std::vector<int>& listeners) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return EADDRNOTAVAIL;
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  int error = 0;
  for (; found != nullptr; found = found->ai_next) {
    const int listener = Listen(*found, port);
    listener < 0 ? void(error = errno) : listeners.push_back(listener);
  }
  return listeners.empty() ? error : 0;
}

// Without a scope, and an IPv4 address as itself even if it came to an IPv6 socket.
std::string HostOf(const sockaddr_storage& address) {
  char digits[NI_MAXHOST] = "";
  getnameinfo(reinterpret_cast<const sockaddr*>(&address), sizeof address, digits, sizeof digits,
              nullptr, 0, NI_NUMERICHOST);
  const absl::string_view host(digits, std::strcspn(digits, "%"));
  return std::string(host.find('.') == host.npos ? host : absl::StripPrefix(host, "::ffff:"));
}

}  // namespace

size_t Gate::Limits::DefaultStrangers() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::clamp<size_t>(descriptors.rlim_cur / 4, 1, 1024);
}

absl::StatusOr<std::unique_ptr<Gate>> Gate::Open(const Address& address, Limits limits,
                                                 Serve serve) {
  std::unique_ptr<Gate> gate(new Gate(limits, std::move(serve)));
  gate->port_ = address.port;
  const std::string host(absl::StripSuffix(absl::StripPrefix(address.host, "["), "]"));
  // Either spelling of "everywhere" means both families, where the machine has both.
  const bool everywhere = host == "0.0.0.0" || host == "::";
  int error = ListenOnHost(everywhere ? "::" : host, gate->port_, gate->listeners_);
  if (everywhere && error != 0) error = ListenOnHost("0.0.0.0", gate->port_, gate->listeners_);
  if (error == 0 && (gate->stop_ = eventfd(0, EFD_CLOEXEC)) < 0) error = errno;
  if (error == 0 && (gate->spare_ = fcntl(gate->stop_, F_DUPFD_CLOEXEC, 0)) < 0) error = errno;
  if (error != 0) {
    return Error(absl::StatusCode::kUnavailable, "cannot listen on ", address.ToString(), ": ",
                 error == EMFILE ? "out of descriptors; raise `ulimit -n`"
                                 : "the port is taken, or the host is not this machine");
  }
  gate->thread_ = std::thread(&Gate::Run, gate.get());
  return gate;
}

Gate::~Gate() {
  if (thread_.joinable()) {
    eventfd_write(stop_, 1);
    thread_.join();
  }
  for (const int listener : listeners_) {
    shutdown(listener, SHUT_RDWR);  // A forked child may have it too.
    close(listener);
  }
  // gRPC would wait for a write to finish, even to a peer that has stopped reading.
  for (const auto& [number, socket] : accepted_) CutOff(socket);
  for (const int descriptor : {stop_, spare_}) {
    if (descriptor >= 0) close(descriptor);
  }
}

void Gate::Admit(absl::string_view host, int port) {
  const std::lock_guard lock(mutex_);
  strangers_.remove_if([&](const Stranger& one) { return one.port == port && one.host == host; });
}

void Gate::Run() {
  pthread_setname_np(pthread_self(), "shardwise-gate");
  Time swept;
  bool paused = false;
  while (true) {
    try {
      std::vector<pollfd> polls = {{stop_, POLLIN, 0}};
      for (const int listener : listeners_) polls.push_back({paused ? -1 : listener, POLLIN, 0});
      std::unique_lock lock(mutex_);
      if (Steady::now() - swept >= std::chrono::milliseconds(kSweepMilliseconds)) {
        Sweep();
        swept = Steady::now();
      }
      const int wait = paused ? kPauseMilliseconds : strangers_.empty() ? -1 : kSweepMilliseconds;
      lock.unlock();
      if (poll(polls.data(), polls.size(), wait) < 0) usleep(kPauseMilliseconds * 1000);
      if (polls[0].revents != 0) return;
      paused = false;
      for (size_t i = 1; i < polls.size(); ++i) {
        if (polls[i].revents != 0 && !Accept(polls[i].fd)) paused = true;
      }
    } catch (const std::bad_alloc&) {
      usleep(kPauseMilliseconds * 1000);
    }
  }
}

bool Gate::Accept(int listener) {
  std::unique_lock lock(mutex_);
  if (strangers_.size() >= limits_.strangers && !MakeRoom()) return false;
  sockaddr_storage peer{};
  socklen_t size = sizeof peer;
  const int number =
      accept4(listener, reinterpret_cast<sockaddr*>(&peer), &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (number < 0) {
    if (errno == EMFILE || errno == ENFILE) MakeRoom();
    return false;
  }
  absl::Cleanup drop = [number] { close(number); };
  SetOption(number, IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(number, IPPROTO_TCP, TCP_USER_TIMEOUT, kKeepAliveMilliseconds);
  const Socket socket{number, InodeOf(number)};
  accepted_.insert_or_assign(number, socket);
  strangers_.push_back({socket, HostOf(peer), ntohs(PortOf(peer)), Steady::now()});
  std::move(drop).Cancel();
  lock.unlock();
  serve_(number);
  return true;
}

// Of those that have had their turn, cuts off the oldest of the host that has the most strangers.
bool Gate::MakeRoom() {
  std::map<absl::string_view, int> counts;
  for (const Stranger& stranger : strangers_) ++counts[stranger.host];
  auto chosen = strangers_.end();
  for (auto one = strangers_.begin(); one != strangers_.end(); ++one) {
    const bool comes_first = chosen == strangers_.end() || counts[one->host] > counts[chosen->host];
    if (comes_first && HasHadItsTurn(*one)) chosen = one;
  }
  if (chosen == strangers_.end()) return false;
  CutOff(chosen->socket);
  strangers_.erase(chosen);
  return true;
}

void Gate::Sweep() {
  strangers_.remove_if([this](const Stranger& stranger) {
    const bool is_overdue = Steady::now() - stranger.since > limits_.patience;
    if (is_overdue) CutOff(stranger.socket);
    return is_overdue || !stranger.socket.IsStillAt(stranger.socket.number);
  });
}

bool Gate::HasHadItsTurn(Stranger& stranger) const {
  const auto age = Steady::now() - stranger.since;
  if (age >= limits_.grace) return true;
  if (age < limits_.grace_if_silent || stranger.has_spoken) return false;
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(stranger.socket.number, IPPROTO_TCP, TCP_INFO, &info, &size);
  stranger.has_spoken = info.tcpi_bytes_received > 0;
  return !stranger.has_spoken;
}

// Whoever serves it sees the end, and closes it. The duplicate cannot change after it was checked.
void Gate::CutOff(const Socket& socket) const {
  // The first check spares other files: closing a duplicate would drop their POSIX locks.
  if (!socket.IsStillAt(socket.number) || dup3(socket.number, spare_, O_CLOEXEC) < 0) return;
  if (socket.IsStillAt(spare_)) shutdown(spare_, SHUT_RDWR);
  dup3(stop_, spare_, O_CLOEXEC);
}

bool Gate::Socket::IsStillAt(int descriptor) const { return InodeOf(descriptor) == inode; }

}  // namespace shardwise::rpc
