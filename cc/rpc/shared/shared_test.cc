// Both ends are in this process, which maps each segment twice.

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <future>

#include "cc/base/buffer_pool.h"
#include "cc/base/testing.h"
#include "cc/rpc/shared/inbound.h"
#include "cc/rpc/shared/outbound.h"

namespace shardwise::rpc {
namespace {

constexpr int64_t kLarge = kSmallestHandedOver;

Tensor Filled(absl::StatusOr<Tensor> made, char byte) {
  std::memset(made->data(), byte, made->num_bytes());
  return *std::move(made);
}

Tensor ToSend(char byte, int64_t bytes = kLarge) {
  return Filled(AllocateToSend(DType::kUint8, {bytes}), byte);
}

bool IsAll(const Tensor& tensor, char byte) {
  return tensor.bytes().find_first_not_of(byte) == absl::string_view::npos;
}

// The descriptors of segments with data.
int OpenSegments() {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    const bool ours =
        std::filesystem::read_symlink(entry, ignored).string().find("memfd:shardwise") == 1;
    count += ours && std::filesystem::file_size(entry, ignored) > kHugePage ? 1 : 0;
  }
  return count;
}

class SharedMemory : public testing::Test {
 protected:
  void TearDown() override {
    peer_.reset();
    inbound_.reset();
    EXPECT_EQ(OpenSegments(), 0);
  }

  // What the other end gets, and in `places_` how.
  std::vector<Tensor> Pass(const std::vector<Tensor>& payloads) {
    places_ = LendPayloads(*peer_, payloads);
    std::vector<Tensor> received = payloads;
    for (size_t i = 0; i < payloads.size(); ++i) {
      if (!places_[i]) continue;
      SW_EXPECT_OK(inbound_->Accept(*places_[i], payloads[i].num_bytes()));
      received[i] = inbound_->Payload(*places_[i], payloads[i].num_bytes()).value();
    }
    inbound_->EndMessage();
    return received;
  }

  uint64_t SegmentOf(size_t i) const { return places_[i].value_or(SegmentPlace()).segment.nonce; }

  const SegmentName card_ = CallingCard().value_or(SegmentName());
  std::unique_ptr<Borrower> peer_ = std::make_unique<Borrower>();
  std::unique_ptr<Inbound> inbound_ = Inbound::From(card_);
  Places places_;
};

TEST_F(SharedMemory, OnlyWhatWasMadeToBeSentIsHandedOverAndOnlyOnce) {
  const Tensor made = ToSend(1);
  const Tensor plain = Filled(Tensor::Allocate(DType::kUint8, {kLarge}), 1);
  const std::vector<Tensor> first = Pass({made, plain});
  ASSERT_TRUE(places_[0] && places_[1]);
  const Tensor second = Pass({made})[0];
  made.data()[0] = plain.data()[0] = 2;
  EXPECT_EQ(first[0].data()[0], 2);
  EXPECT_TRUE(IsAll(first[1], 1) && IsAll(second, 1));
}

TEST_F(SharedMemory, SmallArraysShareASegmentOrAreSentAsBytes) {
  Parcel parcel;
  std::vector<Tensor> rows(30);
  for (size_t i = 0; i < rows.size(); ++i) parcel.Expect(10'001);
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i] = Filled(parcel.Allocate(DType::kUint8, {10'001}), static_cast<char>(i));
  }
  rows.push_back(Tensor::Zeros(DType::kUint8, {100}).value());
  const std::vector<Tensor> received = Pass(rows);
  EXPECT_TRUE(SegmentOf(0) != 0 && SegmentOf(29) == SegmentOf(0) && !places_[30]);
  for (int i = 0; i < 30; ++i) EXPECT_TRUE(IsAll(received[i], static_cast<char>(i)));
  rows[29].data()[0] = 99;
  EXPECT_EQ(received[29].data()[0], 99);
}

TEST_F(SharedMemory, ASegmentIsUsedAgainOnlyOnceBothHaveLetGo) {
  Tensor held = Pass({ToSend(1)})[0];
  const uint64_t first = SegmentOf(0);
  Pass({ToSend(2)});
  const uint64_t second = SegmentOf(0);
  EXPECT_NE(second, first);
  const Tensor also_held = Pass({ToSend(3)})[0];
  EXPECT_EQ(SegmentOf(0), second);
  EXPECT_TRUE(IsAll(held, 1));
  held = Tensor();
  Pass({ToSend(4)});
  EXPECT_EQ(SegmentOf(0), first);
}

TEST_F(SharedMemory, AnArrayOutlivesTrimmingAndBothEnds) {
  const Tensor held = Pass({ToSend(1)})[0];
  TrimSegments();
  peer_ = std::make_unique<Borrower>();
  inbound_ = Inbound::From(card_);
  Pass({ToSend(2)});
  EXPECT_TRUE(IsAll(held, 1));
}

TEST_F(SharedMemory, ARetiredSegmentsPagesGoThoughThePeerHasItOpen) {
  Pass({ToSend(1)});
  const int descriptor = dup(places_[0].value_or(SegmentPlace()).segment.descriptor);
  const auto bytes = [&] {
    struct stat about{};
    fstat(descriptor, &about);
    return about.st_blocks * 512;
  };
  EXPECT_GE(bytes(), kLarge);
  TrimSegments();
  EXPECT_LT(bytes(), kLarge);
  close(descriptor);
}

TEST_F(SharedMemory, HoldingManyArraysTakesFewDescriptors) {
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few{128, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  std::vector<Tensor> held;
  for (char i = 0; i < 40; ++i) held.push_back(Pass({ToSend(i)})[0]);
  EXPECT_NE(SegmentOf(0), 0);
  EXPECT_LE(OpenSegments(), 16);
  for (char i = 0; i < 40; ++i) EXPECT_TRUE(IsAll(held[i], i));
  setrlimit(RLIMIT_NOFILE, &before);
}

// Each thread is a stream of its own, and what it receives is freed on yet another.
TEST_F(SharedMemory, StreamsOnManyThreadsShareThePool) {
  const auto stream = [this](char mark) {
    Borrower peer;
    const std::unique_ptr<Inbound> inbound = Inbound::From(card_);
    std::future<bool> intact;
    for (int i = 0; i < 40; ++i) {
      const std::optional<SegmentPlace> place = LendPayloads(peer, {ToSend(mark)})[0];
      if (!place) continue;  // Descriptors are short.
      SW_ASSERT_OK(inbound->Accept(*place, kLarge));
      Tensor received = inbound->Payload(*place, kLarge).value();
      inbound->EndMessage();
      EXPECT_TRUE(!intact.valid() || intact.get());
      intact = std::async(std::launch::async, [mark, received = std::move(received)]() mutable {
        return IsAll(std::exchange(received, Tensor()), mark);
      });
      if (i % 16 == mark) TrimPool();
    }
    EXPECT_TRUE(intact.valid() && intact.get());
  };
  std::vector<std::future<void>> streams;
  for (const char mark : {1, 2, 3}) streams.push_back(std::async(std::launch::async, stream, mark));
}

TEST_F(SharedMemory, OnlyTheNamedSegmentCanBeOpenedAndOnlyWithinItsBounds) {
  EXPECT_EQ(Inbound::From({card_.nonce + 1, card_.process, card_.descriptor}), nullptr);
  EXPECT_EQ(Inbound::From({card_.nonce, card_.process, STDERR_FILENO}), nullptr);
  EXPECT_EQ(Inbound::From({card_.nonce, card_.process, -1}), nullptr);
  const Tensor sent = ToSend(1);
  const SegmentName name = LendPayloads(*peer_, {sent})[0].value_or(SegmentPlace()).segment;
  for (const auto& [offset, bytes] :
       {std::pair<int64_t, int64_t>{-64, 1}, {1, 1}, {64, kLarge}, {0, INT64_MAX}, {0, 0}}) {
    SW_EXPECT_ERROR(inbound_->Accept({name, offset}, bytes), kDataLoss, "outside");
  }
  SW_EXPECT_ERROR(Inbound::From(card_)->Accept({name, 0}, 1), kDataLoss, "twice");
}

}  // namespace
}  // namespace shardwise::rpc
