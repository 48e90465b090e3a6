#include "cc/rpc/grpc/address.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "cc/base/status.h"

namespace shardwise::rpc {
namespace {

bool ParseIpv6(const std::string& host, in6_addr* ip) {
  return host.size() > 2 && host.front() == '[' && host.back() == ']' &&
         inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), ip) == 1;
}

bool IsHost(const std::string& host) {
  in6_addr ip{};
  return ParseIpv6(host, &ip) ||
         (!host.empty() && std::all_of(host.begin(), host.end(), [](char c) {
           return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
         }));
}

}  // namespace

absl::StatusOr<Address> Address::Parse(absl::string_view text) {
  const size_t colon = text.rfind(':');
  Address address{std::string(text.substr(0, colon))};
  if (colon == absl::string_view::npos || !IsHost(address.host) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > 65535) {
    return InvalidArgument("'", text, "' is not an address; write HOST:PORT, as in 127.0.0.1:7000");
  }
  if (address.host == "localhost") address.host = "127.0.0.1";
  return address;
}

bool Address::IsLoopback() const {
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == 127;
  return ParseIpv6(host, &v6) && IN6_IS_ADDR_LOOPBACK(&v6);
}

std::string Address::ToString() const { return absl::StrCat(host, ":", port); }

}  // namespace shardwise::rpc
