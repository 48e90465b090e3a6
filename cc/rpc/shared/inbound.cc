// A peer lends the same few segments again and again, so they stay mapped between loans, up to as
// many bytes as the buffer pool may keep.

#include "cc/rpc/shared/inbound.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <list>
#include <mutex>

#include "cc/base/buffer_pool.h"
#include "cc/base/fork.h"
#include "cc/base/status.h"

namespace shardwise::rpc {

struct Inbound::Entry {
  std::unique_ptr<Segment> segment;
  const Inbound* lender = nullptr;  // The last. Null once it has gone.
  bool held = false;
  bool lasts = false;  // Tensors may keep it, since there is a descriptor for it.
};

namespace {

using Entry = Inbound::Entry;

// The segments of all peers that this process has open.
class OpenSegments {
 public:
  using Entries = std::list<Entry>;  // Those that are to be closed leave the lock in one of these.

  absl::StatusOr<Entry*> Hold(const SegmentName& name, const Inbound* lender) {
    Entries closed;
    const std::lock_guard lock(mutex_);
    const auto known = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
      return entry.segment->name().nonce == name.nonce;
    });
    if (known == entries_.end()) {
      const size_t most = Segment::MostOpen();
      Close(closed, [&](const Entry& idle) {
        return entries_.size() >= most || (idle.segment->state() & Segment::kRetired) != 0;
      });
      Entries fresh(1);
      SW_RETURN_IF_ERROR(Open(name, entries_.size() < most, fresh.front()));
      entries_.splice(entries_.end(), fresh);
    } else if (known->held) {
      return absl::DataLossError("the peer lent the same memory twice");
    } else {
      entries_.splice(entries_.end(), entries_, known);
    }
    Entry& entry = entries_.back();
    entry.lender = lender;
    entry.held = true;
    entry.segment->Change(0, Segment::kUnopened);
    return &entry;
  }

  void KeepSpareDescriptors() {
    const std::lock_guard lock(mutex_);
    OpenSpares();
  }

  void Release(Entry& entry, bool inherited) {
    const int64_t most_idle = PoolLimit();
    Entries closed;
    const std::lock_guard lock(mutex_);
    entry.held = false;
    // The other side of a fork may still be reading the pages of a private one.
    const bool returns = !inherited && !entry.segment->is_private();
    if (returns) entry.segment->Change(0, Segment::kPeerHolds);
    if (returns && entry.lasts && entry.lender != nullptr &&
        (entry.segment->state() & Segment::kRetired) == 0) {
      int64_t idle = 0;
      for (const Entry& one : entries_) idle += one.held ? 0 : one.segment->bytes();
      return Close(closed, [&](const Entry& one) {
        return std::exchange(idle, idle - one.segment->bytes()) > most_idle;
      });
    }
    Entries& list = inherited ? inherited_ : entries_;
    closed.splice(closed.end(), list, std::find_if(list.begin(), list.end(), [&](const Entry& one) {
                    return &one == &entry;
                  }));
  }

  void Forget(const Inbound* lender) {
    Entries closed;
    const std::lock_guard lock(mutex_);
    for (Entry& entry : entries_) {
      if (entry.lender == lender) entry.lender = nullptr;
    }
    Close(closed, [](const Entry& idle) { return idle.lender == nullptr; });
  }

  // Parent and child must each keep their arrays as they are now, whatever the other does.
  void BeforeFork() {
    mutex_.lock();
    for (Entry& entry : entries_) {
      if (entry.held) entry.segment->MakePrivate();
    }
  }

  void AfterFork(bool in_child) {
    if (in_child) {
      for (Entry& entry : entries_) entry.segment->ForgetInChild();
      inherited_.splice(inherited_.end(), entries_);
    }
    mutex_.unlock();
  }

 private:
  // A process that has run out of descriptors uses its spare ones, for as long as it takes to map.
  absl::Status Open(const SegmentName& name, bool has_room, Entry& entry) {
    absl::StatusOr<std::unique_ptr<Segment>> opened = Segment::Open(name);
    entry.lasts = has_room && opened.ok();
    if (!opened.ok()) {
      for (int& spare : spares_) {
        if (spare >= 0) close(std::exchange(spare, -1));
      }
      opened = Segment::Open(name);
    }
    if (opened.ok() && !entry.lasts) (*opened)->CloseDescriptor();
    OpenSpares();
    SW_ASSIGN_OR_RETURN(entry.segment, std::move(opened));
    return absl::OkStatus();
  }

  void OpenSpares() {
    for (int& spare : spares_) {
      if (spare < 0) spare = open("/", O_PATH | O_CLOEXEC);
    }
  }

  // Looks at those that are not held, from the one that was used longest ago.
  void Close(Entries& closed, absl::FunctionRef<bool(const Entry&)> should) {
    for (auto at = entries_.begin(); at != entries_.end();) {
      const auto one = at++;
      if (!one->held && should(*one)) closed.splice(closed.end(), entries_, one);
    }
  }

  std::mutex mutex_;
  std::array<int, 2> spares_{-1, -1};
  Entries entries_;
  Entries inherited_;  // From the parent of a fork.
};

// Never freed, since tensors may outlive main.
OpenSegments& open_segments = *new OpenSegments;

[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { open_segments.BeforeFork(); }, [] { open_segments.AfterFork(false); },
                   [] { open_segments.AfterFork(true); });

absl::Status OutOfBounds() {
  return absl::DataLossError("the peer sent a payload that lies outside its shared memory");
}

}  // namespace

std::unique_ptr<Inbound> Inbound::From(const SegmentName& card) {
  if (!Segment::Open(card).ok()) return nullptr;
  open_segments.KeepSpareDescriptors();
  return std::unique_ptr<Inbound>(new Inbound(card.process));
}

Inbound::~Inbound() {
  EndMessage();
  open_segments.Forget(this);
}

std::shared_ptr<Entry> Inbound::Accepted(uint64_t nonce) const {
  const auto found = std::find_if(accepted_.rbegin(), accepted_.rend(), [&](const auto& entry) {
    return entry->segment->name().nonce == nonce;
  });
  return found != accepted_.rend() ? *found : nullptr;
}

absl::Status Inbound::Accept(const SegmentPlace& place, int64_t bytes) {
  if (place.segment.process != process_) return OutOfBounds();
  std::shared_ptr<Entry> entry = Accepted(place.segment.nonce);
  if (entry == nullptr) {
    SW_ASSIGN_OR_RETURN(Entry* const held, open_segments.Hold(place.segment, this));
    entry.reset(
        held, [watch = ForkWatch()](Entry* done) { open_segments.Release(*done, watch.forked()); });
    accepted_.push_back(entry);
  }
  const bool fits = place.offset >= 0 && place.offset % kBufferAlignment == 0 && bytes > 0 &&
                    bytes <= entry->segment->bytes() - place.offset;
  return fits ? absl::OkStatus() : OutOfBounds();
}

absl::StatusOr<Tensor> Inbound::Payload(const SegmentPlace& place, int64_t bytes) {
  const std::shared_ptr<Entry> entry = Accepted(place.segment.nonce);
  const char* data = entry->segment->data() + place.offset;
  if (entry->lasts) return Tensor::Wrap(DType::kUint8, {bytes}, {}, data, entry);
  return Tensor::FromBytes(DType::kUint8, {bytes}, {data, static_cast<size_t>(bytes)});
}

}  // namespace shardwise::rpc
