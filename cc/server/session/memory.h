// A server's limit on the memory that it holds for others: shards, staged writes, messages on their
// way in and out, and a worker's unfetched results.
//
// The limit leaves out the program itself and gRPC, which dies if an allocation fails. So under
// `ulimit -v`, whose address space they take in large steps, what is left of that is checked too.

#ifndef SHARDWISE_CC_SERVER_SESSION_MEMORY_H_
#define SHARDWISE_CC_SERVER_SESSION_MEMORY_H_

#include <atomic>
#include <cstdint>

#include "absl/status/statusor.h"
#include "cc/base/byte_budget.h"
#include "cc/base/tensor.h"

namespace shardwise::server {

// Thread-safe.
class Memory {
 public:
  using Reservation = ByteBudget::Reservation;

  // With 0, the limit is most of what the machine, the control group and the address space allow.
  explicit Memory(int64_t limit = 0);

  int64_t limit() const { return budget_.limit(); }
  int64_t used() const { return budget_.used(); }

  // Room for `what`, such as "a result". RESOURCE_EXHAUSTED, with the limit, if there is none.
  absl::StatusOr<Reservation> Reserve(int64_t bytes, const char* what);
  // The same for a shard. Shards leave an eighth of the limit free, up to 1 GiB, so that a server
  // that is full of them can still be read, updated and saved.
  absl::StatusOr<Reservation> ReserveShard(int64_t bytes);

  // The error for `what`, which did not fit.
  absl::Status NoRoom(absl::string_view what) const;

 private:
  absl::StatusOr<Reservation> Reserve(int64_t bytes, const char* what, int64_t keep_free,
                                      int64_t address_space_to_spare);
  bool AddressSpaceHas(int64_t bytes, int64_t to_spare);

  const int64_t spare_address_space_;
  ByteBudget budget_;
  std::atomic<int64_t> unchecked_bytes_{0};  // Reserved since the address space was last checked.
};

// A view of `tensor` that holds `reservation` for as long as any view of it lives.
absl::StatusOr<Tensor> Attach(const Tensor& tensor, Memory::Reservation reservation);

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_SESSION_MEMORY_H_
