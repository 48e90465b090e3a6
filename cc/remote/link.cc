#include "cc/remote/link.h"

#include <atomic>
#include <utility>

namespace shardwise::remote {
namespace {

// A large message is given the time that it takes at this rate, on top of the silence limit.
constexpr double kSlowestBytesPerSecond = 10e6;
constexpr int64_t kLargeBatchBytes = int64_t{4} << 20;

// Unique in the process, so that no link mistakes another's event for its own.
uint64_t NextStreamNumber() {
  static std::atomic<uint64_t> last{0};
  return ++last;
}

}  // namespace

void Link::Open(rpc::Transport& transport, const std::string& address, wire::Hello hello,
                Sink sink) {
  Close();
  const uint64_t number = stream_number_ = NextStreamNumber();
  silence_limit_ = absl::Nanoseconds(hello.silence_limit_nanos());
  silence_ = absl::ZeroDuration();
  stream_ = transport.Connect(
      address, {[sink, number](rpc::Message message) {
                  sink({number, FromServer::Open(std::move(message))});
                },
                [sink, number](absl::Status reason) { sink({number, std::move(reason)}); }});
  hello.set_protocol(kProtocolVersion);
  hello.set_stream(number);
  *outbox()->mutable_hello() = hello;
  Flush();
}

void Link::Close() {
  if (stream_ != nullptr) stream_->Close(absl::CancelledError());
  stream_ = nullptr;
  outbox_ = {};
}

bool Link::Accept(Event& event) {
  if (!is_open() || event.stream != stream_number_) return false;
  if (event.message.ok()) {
    const auto following = static_cast<double>((*event.message)->bytes_following());
    silence_ = -absl::Seconds(following / kSlowestBytesPerSecond);
  }
  return true;
}

absl::Status Link::CheckPulse(absl::Duration interval) {
  if (!is_open()) return absl::OkStatus();
  silence_ += interval;
  if (silence_ <= silence_limit_) return absl::OkStatus();
  return Error(absl::StatusCode::kUnavailable, "it was silent for ",
               absl::FormatDuration(silence_limit_));
}

void Link::Flush() {
  if (outbox_.empty()) return;
  rpc::Message message = outbox_.Seal();
  if (is_open()) stream_->Send(std::move(message));
}

void Link::FlushIfLarge() {
  if (outbox_.bytes() >= kLargeBatchBytes) Flush();
}

}  // namespace shardwise::remote
