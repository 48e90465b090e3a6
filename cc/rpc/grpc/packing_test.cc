#include "cc/rpc/grpc/packing.h"

#include <sys/resource.h>

#include <cstdlib>
#include <random>

#include "cc/base/testing.h"

namespace shardwise::rpc {
namespace {

std::string Describe(const Message& message) {
  std::string text = message.header;
  for (const Tensor& payload : message.payloads) absl::StrAppend(&text, "|", payload.bytes());
  return text;
}

TEST(Packing, MessagesSurviveBeingCutAnywhere) {
  std::mt19937 random(1);
  const auto some_bytes = [&] {
    constexpr size_t kSizes[] = {0, 0, 1, 100, 9000, kMaxChunkSize + 5};
    std::string bytes(kSizes[random() % std::size(kSizes)], static_cast<char>(random()));
    for (size_t i = 0; i < bytes.size(); i += 97) bytes[i] = static_cast<char>(i);
    return bytes;
  };
  Packer packer;
  std::vector<std::string> sent;
  for (int i = 0; i < 30; ++i) {
    Message message{some_bytes(), {}};
    for (size_t n = random() % 4; n > 0; --n) {
      const std::string bytes = some_bytes();
      const auto size = static_cast<int64_t>(bytes.size());
      message.payloads.push_back(Tensor::FromBytes(DType::kUint8, {size}, bytes).value());
    }
    SW_EXPECT_OK(packer.Add(message));
    sent.push_back(Describe(message));
  }

  Unpacker unpacker;
  std::vector<std::string> received;
  while (!packer.empty()) {
    std::string chunk;
    for (const Piece& piece : packer.TakeChunk()) absl::StrAppend(&chunk, piece.bytes);
    ASSERT_LE(chunk.size(), kMaxChunkSize);
    for (size_t at = 0, size = 0; at < chunk.size(); at += size) {
      size = 1 + random() % (random() % 2 == 0 ? 9 : 5000);
      SW_ASSERT_OK(unpacker.Feed(absl::string_view(chunk).substr(at, size),
                                 [&](const Message& m) { received.push_back(Describe(m)); }));
    }
  }
  EXPECT_TRUE(received == sent);
}

TEST(Packing, CopiedBytesPileUpOnlyToTheLimit) {
  Packer packer(/*max_copied_bytes=*/1000);
  const Message borrowed{"", {Tensor::Allocate(DType::kUint8, {1 << 19}).value()}};
  const Message copied{std::string(1000, 'x'), {}};
  SW_EXPECT_OK(packer.Add(borrowed));
  SW_EXPECT_OK(packer.Add(copied));
  SW_EXPECT_ERROR(packer.Add(copied), kResourceExhausted, "not reading");
  packer.TakeChunk();
  EXPECT_TRUE(packer.empty());
  SW_EXPECT_OK(packer.Add(copied));
}

TEST(Packing, APayloadWithoutRoomIsSkippedAndTheStreamGoesOn) {
  const auto text = [](int64_t size, char letter) {
    return Tensor::FromBytes(DType::kUint8, {size}, std::string(size, letter)).value();
  };
  Packer packer;
  SW_ASSERT_OK(packer.Add({"first", {text(101, 'a'), text(3, 'b')}}));
  SW_ASSERT_OK(packer.Add({"second", {text(2, 'c')}}));
  Unpacker unpacker([](int64_t bytes, Receiver::Obtain obtain) {
    return bytes > 100 ? Tensor() : obtain().value();
  });
  std::vector<Message> received;
  for (const Piece& piece : packer.TakeChunk()) {
    SW_ASSERT_OK(unpacker.Feed(piece.bytes, [&](Message m) { received.push_back(std::move(m)); }));
  }
  ASSERT_EQ(received.size(), 2);
  EXPECT_FALSE(received[0].payloads[0].has_value());
  EXPECT_EQ(received[0].payloads[1].bytes(), "bbb");
  EXPECT_EQ(Describe(received[1]), "second|cc");
}

TEST(Packing, AbsurdSizesAreRefused) {
  const auto feed = [](std::vector<uint64_t> words) {
    return Unpacker().Feed({reinterpret_cast<char*>(words.data()), words.size() * 8},
                           [](const Message&) { FAIL(); });
  };
  SW_EXPECT_ERROR(feed({~0ULL, 0}), kResourceExhausted, "limits");
  SW_EXPECT_ERROR(feed({1, 0, 1ULL << 60}), kResourceExhausted, "out of memory");
  SW_EXPECT_ERROR(feed({1, 0, ~0ULL - 1}), kInvalidArgument, "negative");
}

TEST(PackingDeathTest, NoClaimedSizeNeedsMuchMemory) {
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
  GTEST_SKIP() << "a sanitizer needs more address space than the cap";
#endif
  const auto under_a_cap = [](std::vector<uint64_t> words) {
    const rlimit cap = {rlim_t{2} << 30, rlim_t{2} << 30};
    if (setrlimit(RLIMIT_AS, &cap) != 0) std::abort();
    const absl::Status status = Unpacker().Feed(
        {reinterpret_cast<char*>(words.data()), words.size() * 8}, [](const Message&) {});
    std::_Exit(status.raw_code());
  };
  const testing::ExitedWithCode refused(static_cast<int>(absl::StatusCode::kResourceExhausted));
  EXPECT_EXIT(under_a_cap({kMaxPayloads + 1, 0}), refused, "");
  EXPECT_EXIT(under_a_cap({0, kMaxHeaderSize + 1}), refused, "");
  EXPECT_EXIT(under_a_cap({1, 0, uint64_t{4} << 30}), refused, "");
  EXPECT_EXIT(under_a_cap({0, kMaxHeaderSize, 0}), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace shardwise::rpc
