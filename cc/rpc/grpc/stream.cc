#include "cc/rpc/grpc/stream.h"

#include <utility>
#include <vector>

#include "cc/base/status.h"

namespace shardwise::rpc {

std::shared_ptr<GrpcStream> GrpcStream::Create(std::shared_ptr<EventLoop> loop,
                                               std::unique_ptr<Call> call) {
  std::shared_ptr<GrpcStream> stream(new GrpcStream);
  stream->loop_ = std::move(loop);
  stream->call_ = std::move(call);
  stream->self_ = stream;
  return stream;
}

void GrpcStream::Open(Receiver receiver) {
  unpacker_ = Unpacker(std::move(receiver.admit),
                       [this](const Greeting& greeting) { OnGreeting(greeting); });
  receiver_ = std::move(receiver);
  const std::shared_ptr<Call> call = call_;  // The stream may be over before Start returns.
  call->Start(&on_open_);
}

void GrpcStream::OfferSharedMemory() {
  const std::optional<SegmentName> card = CallingCard();
  const std::lock_guard lock(mutex_);
  if (card) packer_.Add(Greeting{*card});
}

// Each end answers the first greeting that it gets, and lends once the other has opened its card.
void GrpcStream::OnGreeting(const Greeting& greeting) {
  const std::optional<SegmentName> card = CallingCard();
  if (!card) return;
  const bool answers = !std::exchange(has_answered_, true);
  std::unique_ptr<Inbound> inbound = answers ? Inbound::From(greeting.card) : nullptr;
  const Greeting answer{*card, inbound != nullptr ? 1U : 0U};
  if (answers) unpacker_.set_inbound(std::move(inbound));
  std::unique_lock lock(mutex_);
  if (greeting.has_opened_yours != 0 && !borrower_) borrower_ = std::make_shared<Borrower>();
  if (answers) packer_.Add(answer);
  WriteIfIdle(lock);
}

void GrpcStream::Send(Message message) {
  try {
    std::shared_ptr<Borrower> borrower;
    std::unique_lock lock(mutex_);
    Places places;
    if ((borrower = borrower_) != nullptr) {
      lock.unlock();
      places = LendPayloads(*borrower, message.payloads);
      lock.lock();
    }
    if (closed_) return;
    if (absl::Status added = packer_.Add(message, places); !added.ok()) {
      lock.unlock();
      return Close(std::move(added));
    }
    if (!writing_) return WriteIfIdle(lock);
    const std::shared_ptr<EventLoop> loop = loop_;
    lock.unlock();
    loop->RunIfHeldUp(&on_written_);
  } catch (...) {
    Close(CurrentExceptionToStatus());  // Nothing may follow a message that was cut short.
  }
}

void GrpcStream::Close(absl::Status reason) {
  const std::lock_guard lock(mutex_);
  if (closed_.exchange(true)) return;
  reason_ = std::move(reason);
  call_->Cancel();
}

// The system call happens on this thread, so the lock is let go for it.
void GrpcStream::WriteIfIdle(std::unique_lock<std::mutex>& lock) {
  if (!can_write_ || writing_ || closed_ || packer_.empty()) return;
  std::vector<Piece> chunk = packer_.TakeChunk();
  const std::shared_ptr<Call> call = call_;
  writing_ = true;
  lock.unlock();
  call->Write(std::move(chunk), &on_written_);
}

void GrpcStream::OnOpen(bool ok) {
  if (!ok) return OnRead(false);
  call_->Read(&on_read_);
  OnWritten(true);
}

void GrpcStream::OnWritten(bool ok) {
  try {
    std::unique_lock lock(mutex_);
    writing_ = false;
    can_write_ = ok;  // If the call is broken, the read fails too, and says why.
    if (read_all_) return FinishIfIdle();
    WriteIfIdle(lock);
  } catch (...) {
    Close(CurrentExceptionToStatus());
  }
}

void GrpcStream::OnRead(bool ok) {
  if (ok && call_->has_chunk()) {
    if (absl::Status status = Deliver(); !status.ok()) Close(std::move(status));
    call_->Read(&on_read_);
    return;
  }
  const std::lock_guard lock(mutex_);
  closed_ = read_all_ = true;
  FinishIfIdle();
}

absl::Status GrpcStream::Deliver() try {
  if (closed_) return absl::OkStatus();
  return call_->TakeChunk([this](absl::string_view bytes) {
    return unpacker_.Feed(bytes, [this](Message message) {
      if (!closed_) receiver_.on_message(std::move(message));
    });
  });
} catch (...) {
  return CurrentExceptionToStatus();
}

void GrpcStream::FinishIfIdle() {
  if (!writing_) call_->Finish(&on_finished_);
}

void GrpcStream::OnFinished() {
  // These go in reverse: the call before the receiver, whose owner may be waiting to destroy the
  // server, and the loop last.
  const std::shared_ptr<EventLoop> loop = std::move(loop_);
  const std::shared_ptr<GrpcStream> self = std::move(self_);
  const Receiver receiver = std::move(receiver_);
  std::unique_lock lock(mutex_);
  absl::Status reason = reason_.ok() ? call_->outcome() : reason_;
  std::shared_ptr<Call> call = std::move(call_);
  const Packer unsent = std::exchange(packer_, Packer());
  std::shared_ptr<Borrower> borrower = std::move(borrower_);
  lock.unlock();
  borrower.reset();
  call.reset();
  unpacker_ = Unpacker();
  try {
    receiver.on_close(std::move(reason));
  } catch (...) {  // NOLINT(bugprone-empty-catch): nobody is left to tell.
  }
}

}  // namespace shardwise::rpc
