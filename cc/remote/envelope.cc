#include "cc/remote/envelope.h"

#include <algorithm>
#include <optional>
#include <string>

namespace shardwise::remote {

void Payloads::Put(Packed packed, wire::Packed* field) {
  bytes_ += packed.size();
  field->set_value(std::move(packed.bytes));
  if (packed.payloads.empty()) return;
  field->set_first_payload(payloads_.size());
  field->set_num_payloads(packed.payloads.size());
  for (Tensor& payload : packed.payloads) payloads_.push_back(std::move(payload));
}

Packed Payloads::Take(wire::Packed* field) {
  Packed packed{std::move(*field->mutable_value()), {}};
  // Unpack notices if any are missing.
  const size_t end =
      std::min(size_t{field->first_payload()} + field->num_payloads(), payloads_.size());
  for (size_t i = field->first_payload(); i < end; ++i) packed.payloads.push_back(payloads_[i]);
  return packed;
}

void ToWire(const absl::Status& status, wire::Status* out) {
  out->set_code(static_cast<int32_t>(status.code()));
  out->set_message(std::string(status.message()));
}

absl::Status FromWire(const wire::Status& status) {
  return {static_cast<absl::StatusCode>(status.code()), status.message()};
}

absl::StatusOr<Packed> TakeReply(FromServer& message, wire::Reply& reply) {
  SW_RETURN_IF_ERROR(FromWire(reply.error()));
  return message.Take(reply.mutable_value());
}

OpResult ToOpResult(const absl::StatusOr<Packed>& reply) {
  SW_RETURN_IF_ERROR(reply.status());
  SW_ASSIGN_OR_RETURN(const Value value, Unpack(*reply));
  return value.is_tensor() ? std::optional(value.tensor()) : std::optional<Tensor>();
}

}  // namespace shardwise::remote
