#include "cc/formats/checksum.h"

#include <utility>

#include "absl/strings/str_cat.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace shardwise {
namespace {

std::string Digits(uint64_t hash) { return absl::StrCat(absl::Hex(hash, absl::kZeroPad16)); }

}  // namespace

uint64_t Xxh3(absl::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

std::string Checksum(absl::string_view bytes) { return Digits(Xxh3(bytes)); }

struct BlockHasher::State {
  XXH3_state_t xxh3;
};

BlockHasher::BlockHasher(int64_t block_bytes) : block_bytes_(block_bytes) {}
BlockHasher::BlockHasher(BlockHasher&&) noexcept = default;
BlockHasher& BlockHasher::operator=(BlockHasher&&) noexcept = default;
BlockHasher::~BlockHasher() = default;

void BlockHasher::Update(absl::string_view bytes) {
  while (!bytes.empty()) {
    if (state_ == nullptr) state_ = std::make_unique<State>();
    if (filled_ == 0) XXH3_64bits_reset(&state_->xxh3);
    const absl::string_view part = bytes.substr(0, block_bytes_ - filled_);
    XXH3_64bits_update(&state_->xxh3, part.data(), part.size());
    bytes.remove_prefix(part.size());
    filled_ += static_cast<int64_t>(part.size());
    if (filled_ == block_bytes_) EndBlock();
  }
}

void BlockHasher::EndBlock() {
  if (std::exchange(filled_, 0) > 0) checksums_ += Digits(XXH3_64bits_digest(&state_->xxh3));
}

std::string BlockHasher::Take() { return std::exchange(checksums_, {}); }

}  // namespace shardwise
