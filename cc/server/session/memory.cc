#include "cc/server/session/memory.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <optional>
#include <utility>

#include "cc/base/buffer_pool.h"
#include "cc/base/status.h"
#include "cc/base/system_memory.h"

namespace shardwise::server {
namespace {

constexpr int64_t kMiB = int64_t{1} << 20;
constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

// What the program, gRPC and the threads' stacks may need.
constexpr int64_t kProgramBytes = 64 * kMiB;
// The allocator takes address space 64 MiB at a time, so shards stop well short of the end.
constexpr int64_t kSpareAddressSpace = 160 * kMiB;
// The address space is checked again after this much has been reserved.
constexpr int64_t kCheckInterval = kMiB;

int64_t DefaultLimit(int64_t spare_address_space) {
  const int64_t resident = ResidentMemoryLimit();
  const int64_t others =
      std::max(resident / 10, std::min(resident / 2, PoolLimit() + kProgramBytes));
  return std::min(resident - others,
                  AddressSpaceLeft().value_or(kUnlimited) - spare_address_space / 4);
}

}  // namespace

Memory::Memory(int64_t limit)
    : spare_address_space_(
          std::min(kSpareAddressSpace, AddressSpaceLeft().value_or(kUnlimited) / 3)),
      budget_(limit > 0 ? limit : DefaultLimit(spare_address_space_)) {}

absl::StatusOr<Memory::Reservation> Memory::Reserve(int64_t bytes, const char* what) {
  return Reserve(bytes, what, 0, spare_address_space_ / 8);
}

absl::StatusOr<Memory::Reservation> Memory::ReserveShard(int64_t bytes) {
  return Reserve(bytes, "a shard", std::min(limit() / 8, 1024 * kMiB), spare_address_space_);
}

absl::StatusOr<Memory::Reservation> Memory::Reserve(int64_t bytes, const char* what,
                                                    int64_t keep_free,
                                                    int64_t address_space_to_spare) {
  std::optional<Reservation> reservation = budget_.Reserve(bytes, keep_free);
  if (!reservation) return NoRoom(absl::StrCat(what, " of ", bytes, " bytes"));
  if (AddressSpaceHas(bytes, address_space_to_spare)) return *std::move(reservation);
  return Error(absl::StatusCode::kResourceExhausted, "no room for ", what, " of ", bytes,
               " bytes under the limit on the address space; raise `ulimit -v`, or add servers");
}

bool Memory::AddressSpaceHas(int64_t bytes, int64_t to_spare) {
  if ((unchecked_bytes_ += std::min(bytes, kCheckInterval)) < kCheckInterval) return true;
  const auto fits = [&] { return AddressSpaceLeft().value_or(kUnlimited) - to_spare >= bytes; };
  if (!fits()) {
    TrimPool();
    if (!fits()) return false;
  }
  unchecked_bytes_ = 0;
  return true;
}

absl::Status Memory::NoRoom(absl::string_view what) const {
  return Error(absl::StatusCode::kResourceExhausted, "no room for ", what, ": ", used(),
               " bytes are in use, and the limit is ", limit(), "; raise --memory, or add servers");
}

absl::StatusOr<Tensor> Attach(const Tensor& tensor, Memory::Reservation reservation) {
  // The memory is freed first, and then the reservation.
  using Owner = std::pair<Memory::Reservation, std::shared_ptr<const void>>;
  return Tensor::Wrap(tensor.dtype(), tensor.shape(), tensor.byte_strides(), tensor.data(),
                      std::make_shared<Owner>(std::move(reservation), tensor.owner()),
                      tensor.read_only());
}

}  // namespace shardwise::server
