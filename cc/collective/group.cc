// Every operation opens with an all-to-all of fixed-size headers, so ranks that are at different
// operations still meet in a well-formed exchange. All ranks then hold the same fingerprints and
// codes, and reach the same verdict. Only when that is a failure does a second exchange carry the
// texts that explain it.
#include "cc/collective/group.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "cc/base/status.h"

#define XXH_INLINE_ALL
#include "xxhash.h"

namespace shardwise {

struct Group::Header {
  uint64_t fingerprint;  // Of the operation's text.
  uint64_t length;       // Of the message that follows for the header's receiver.
  uint16_t code;         // Of the sender's own status.
  uint16_t leaving;
  uint32_t route;  // Catches a caller's engine that delivers nothing, or to the wrong rank.
};

namespace {

// The fingerprint also covers the method, since each has a different number of exchanges.
uint64_t Fingerprint(absl::string_view operation, bool has_messages) {
  return XXH3_64bits_withSeed(operation.data(), operation.size(), has_messages ? 1 : 0);
}

uint32_t Route(uint64_t exchange, int from, int to) {
  const uint64_t words[] = {exchange, static_cast<uint64_t>(from), static_cast<uint64_t>(to)};
  return static_cast<uint32_t>(XXH3_64bits(words, sizeof words));
}

}  // namespace

Group::Reservation::Reservation(Group& group) : group_(group) {
  lock();
  unlock();
}

Group::Reservation::~Reservation() {
  lock();
  group_.mutex_.unlock();
}

void Group::Reservation::lock() {
  group_.mutex_.lock();
  group_.reserved_ = false;
}

void Group::Reservation::unlock() {
  group_.reserved_ = true;
  group_.mutex_.unlock();
}

absl::Status Group::Agree(absl::string_view operation, const absl::Status& local) {
  const std::lock_guard<std::recursive_mutex> lock(mutex_);
  return Open(operation, local, {}).status();
}

absl::Status Group::AllToAll(absl::Span<const ConstBytes> send,
                             absl::Span<const MutableBytes> receive) {
  const auto expected = static_cast<size_t>(size_);
  if (send.size() != expected || receive.size() != expected) {
    return absl::InvalidArgumentError(absl::StrCat("an all-to-all among ", size_,
                                                   " ranks needs a buffer for each, but got ",
                                                   send.size(), " and ", receive.size()));
  }
  const std::lock_guard<std::recursive_mutex> lock(mutex_);
  if (broken_.ok()) broken_ = DoAllToAll(send, receive);
  return broken_;
}

absl::StatusOr<std::vector<std::string>> Group::AllGather(absl::string_view operation,
                                                          absl::string_view message,
                                                          const absl::Status& local) {
  return Exchange(operation, std::vector<absl::string_view>(size_, message), local);
}

absl::StatusOr<std::vector<std::string>> Group::Exchange(
    absl::string_view operation, absl::Span<const absl::string_view> messages,
    const absl::Status& local) {
  absl::Status status = local;
  if (messages.size() != static_cast<size_t>(size_)) {
    status.Update(absl::InvalidArgumentError(absl::StrCat(
        "an exchange among ", size_, " ranks needs a message for each, not ", messages.size())));
    messages = {};
  }
  const std::lock_guard<std::recursive_mutex> lock(mutex_);
  SW_ASSIGN_OR_RETURN(const std::vector<uint64_t> lengths, Open(operation, status, messages));
  return SwapMessages(messages, lengths);
}

absl::Status Group::Sum(DType dtype, const void* in, void* out, size_t count) {
  const std::lock_guard<std::recursive_mutex> lock(mutex_);
  if (broken_.ok()) broken_ = DoSum(dtype, in, out, count);
  return broken_;
}

absl::Status Group::DoSum(DType /*dtype*/, const void* /*in*/, void* /*out*/, size_t /*count*/) {
  return absl::UnimplementedError("this group has no all-reduce of its own");
}

void Group::Leave() {
  // If another thread is inside an operation, a farewell would land in the middle of it.
  const std::unique_lock<std::recursive_mutex> lock(mutex_, std::try_to_lock);
  if (!lock.owns_lock()) return;
  broken_.Update(SwapHeaders(std::vector<Header>(size_, Header{0, 0, 0, 1, 0})).status());
}

absl::StatusOr<std::vector<uint64_t>> Group::Open(absl::string_view operation,
                                                  const absl::Status& local,
                                                  absl::Span<const absl::string_view> messages) {
  if (reserved_) {
    return FailedPrecondition(
        "cannot run \"", operation,
        "\" while replicate is running several replicas on this rank, since they would use the "
        "group in no fixed order; do it outside replicate, or give each rank one replica");
  }
  const uint64_t fingerprint = Fingerprint(operation, !messages.empty());
  std::vector<Header> mine(size_,
                           Header{fingerprint, 0, static_cast<uint16_t>(local.code()), 0, 0});
  for (size_t r = 0; r < messages.size(); ++r) mine[r].length = messages[r].size();
  SW_ASSIGN_OR_RETURN(const std::vector<Header> headers, SwapHeaders(std::move(mine)));

  std::vector<uint64_t> lengths;
  lengths.reserve(size_);
  for (const Header& header : headers) {
    if (header.code != 0 || header.fingerprint != fingerprint) {
      return Explain(operation, local, headers);
    }
    lengths.push_back(header.length);
  }
  return lengths;
}

absl::StatusOr<std::vector<Group::Header>> Group::SwapHeaders(std::vector<Header> headers) {
  std::vector<Header> theirs(size_);
  std::vector<ConstBytes> send(size_);
  std::vector<MutableBytes> receive(size_);
  for (int r = 0; r < size_; ++r) {
    headers[r].route = Route(exchanges_, rank_, r);
    send[r] = {reinterpret_cast<const char*>(&headers[r]), sizeof(Header)};
    receive[r] = {reinterpret_cast<char*>(&theirs[r]), sizeof(Header)};
  }
  SW_RETURN_IF_ERROR(AllToAll(send, receive));
  for (int r = 0; r < size_; ++r) {
    if (theirs[r].route != Route(exchanges_, r, rank_)) {
      broken_ = Error(absl::StatusCode::kDataLoss, "the group's all-to-all did not bring rank ",
                      rank_, " what rank ", r, " sent it");
      return broken_;
    }
    if (theirs[r].leaving == 0) continue;
    broken_ = absl::UnavailableError(absl::StrCat(
        "rank ", r,
        " has left the job: it failed, or skipped this call. Every rank of a group must ",
        "make each collective call, even a rank that holds no shard"));
    return broken_;
  }
  ++exchanges_;
  return theirs;
}

absl::StatusOr<std::vector<std::string>> Group::SwapMessages(
    absl::Span<const absl::string_view> messages, absl::Span<const uint64_t> lengths) {
  std::vector<std::string> theirs(size_);
  std::vector<ConstBytes> send(size_);
  std::vector<MutableBytes> receive(size_);
  for (int r = 0; r < size_; ++r) {
    theirs[r].resize(lengths[r]);
    send[r] = {messages[r].data(), messages[r].size()};
    receive[r] = {theirs[r].data(), theirs[r].size()};
  }
  SW_RETURN_IF_ERROR(AllToAll(send, receive));
  return theirs;
}

absl::Status Group::Explain(absl::string_view operation, const absl::Status& local,
                            absl::Span<const Header> headers) {
  const auto first_rank = [&](auto&& predicate) {
    return std::find_if(headers.begin(), headers.end(), predicate) - headers.begin();
  };
  const auto failed = first_rank([](const Header& header) { return header.code != 0; });
  const absl::string_view text = failed < size_ ? local.message() : operation;
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> texts, AllGather("explain a failure", text));
  if (failed < size_) {
    return {static_cast<absl::StatusCode>(headers[failed].code),
            absl::StrCat("rank ", failed, ": ", texts[failed])};
  }
  const auto other = first_rank(
      [&](const Header& header) { return header.fingerprint != headers[0].fingerprint; });
  return absl::InvalidArgumentError(absl::StrCat(
      "the ranks disagree: rank 0 is at \"", texts[0], "\" but rank ", other, " is at \"",
      texts[other], "\"; every rank must make the same collective calls in the same order"));
}

}  // namespace shardwise
