// Moves boxes between devices. Each piece is cut out on its own device, copied to the target's, and
// joined there with the others. Nothing is awaited until every step has been launched.

#include <algorithm>
#include <mutex>
#include <utility>

#include "cc/base/status.h"
#include "cc/device/pjrt/device_storage.h"
#include "cc/device/pjrt/stablehlo.h"

namespace shardwise::pjrt {
namespace {

// A program that joins more than this takes longer to compile than the way through the host.
constexpr size_t kMaxPieces = 256;

DeviceStorage* SourceOf(const Assembly::Piece& piece) {
  return dynamic_cast<DeviceStorage*>(piece.source);
}

bool IsCut(const Assembly::Piece& piece) { return piece.extents != piece.source->shape(); }

bool HasRoute(const DeviceBackend& backend, const Assembly& assembly) {
  return assembly.pieces.size() <= kMaxPieces &&
         std::all_of(assembly.pieces.begin(), assembly.pieces.end(), [&](const auto& piece) {
           return SourceOf(piece) != nullptr && &SourceOf(piece)->backend() == &backend;
         });
}

class Assembler {
 public:
  explicit Assembler(DeviceBackend& backend) : backend_(backend), client_(backend.client()) {}

  // Uploads, in one batch, where each piece that is cut out starts in its source.
  absl::Status UploadStarts(absl::Span<const Assembly> assemblies) {
    std::vector<Tensor> starts;
    std::vector<PJRT_Device*> devices;
    for (const Assembly& assembly : assemblies) {
      for (const Assembly::Piece& piece : assembly.pieces) {
        if (!IsCut(piece)) continue;
        const Shape& start = piece.source_offset;
        SW_ASSIGN_OR_RETURN(
            starts.emplace_back(),
            Tensor::FromValues<int64_t>({static_cast<int64_t>(start.size())}, start));
        devices.push_back(SourceOf(piece)->pjrt_device());
      }
    }
    SW_ASSIGN_OR_RETURN(starts_, client_.Upload(starts, devices));
    return absl::OkStatus();
  }

  // For each of those assemblies in turn.
  absl::StatusOr<Buffer> Start(const Assembly& assembly, PJRT_Device* device) {
    if (assembly.pieces.empty()) {
      SW_ASSIGN_OR_RETURN(Tensor empty, Tensor::Allocate(assembly.spec.dtype, assembly.spec.shape));
      SW_ASSIGN_OR_RETURN(const std::vector<Buffer> buffers, client_.Upload({empty}, {device}));
      return buffers[0];
    }
    std::vector<Buffer> buffers;
    std::vector<Shape> offsets;
    std::vector<Shape> extents;
    for (const Assembly::Piece& piece : assembly.pieces) {
      SW_ASSIGN_OR_RETURN(buffers.emplace_back(), Fetch(piece, device));
      offsets.push_back(piece.offset);
      extents.push_back(piece.extents);
    }
    if (buffers.size() == 1) return buffers[0];
    return Launch(JoinProgram(assembly.spec, offsets, extents), std::move(buffers), device);
  }

 private:
  absl::StatusOr<Buffer> Launch(const std::string& code, std::vector<Buffer> arguments,
                                PJRT_Device* device) {
    SW_ASSIGN_OR_RETURN(const Executable program, backend_.Compiled(code));
    SW_ASSIGN_OR_RETURN(const auto launched, client_.Launch(program, {&arguments, 1}, 1, device));
    return launched[0].results[0];
  }

  // The piece in a new buffer on `device`.
  absl::StatusOr<Buffer> Fetch(const Assembly::Piece& piece, PJRT_Device* device) {
    DeviceStorage& source = *SourceOf(piece);
    PJRT_Device* const home = source.pjrt_device();
    const TensorSpec spec{source.dtype(), source.shape()};
    const std::lock_guard lock(source.mutex());
    Buffer buffer = source.buffer();
    if (IsCut(piece)) {
      const std::string code = SliceReadProgram(spec, piece.extents, Shape(spec.shape.size(), 1));
      SW_ASSIGN_OR_RETURN(buffer, Launch(code, {buffer, starts_[next_start_++]}, home));
    } else if (home == device) {  // PJRT copies only between devices.
      return Launch(CopyProgram(spec), {buffer}, home);
    }
    if (home == device) return buffer;
    return client_.StartCopy(buffer, device);
  }

  DeviceBackend& backend_;
  const Client& client_;
  std::vector<Buffer> starts_;
  size_t next_start_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<std::shared_ptr<Storage>>> DeviceBackend::Assemble(
    absl::Span<const Assembly> assemblies) {
  using Storages = std::vector<std::shared_ptr<Storage>>;
  for (const Assembly& assembly : assemblies) {
    if (!HasRoute(*this, assembly)) return Storages();
  }
  Assembler assembler(*this);
  SW_RETURN_IF_ERROR(assembler.UploadStarts(assemblies));
  std::vector<Buffer> buffers;
  Storages storages;
  for (const Assembly& assembly : assemblies) {
    SW_ASSIGN_OR_RETURN(PJRT_Device* const device, FindDevice(assembly.device));
    const absl::StatusOr<Buffer> started = assembler.Start(assembly, device);
    if (absl::IsUnimplemented(started.status())) return Storages();
    SW_RETURN_IF_ERROR(started.status());
    buffers.push_back(*started);
    storages.push_back(
        std::make_shared<DeviceStorage>(*this, assembly.spec, assembly.device, device, *started));
  }
  for (const Buffer& buffer : buffers) SW_RETURN_IF_ERROR(client_->Await(buffer));
  return storages;
}

}  // namespace shardwise::pjrt
