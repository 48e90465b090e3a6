#include "cc/reshard/readers/single_file.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/formats/npy.h"
#include "cc/formats/safetensors.h"
#include "cc/formats/stored_array.h"
#include "cc/formats/zip.h"
#include "cc/fs/path.h"

namespace shardwise {
namespace {

absl::Status RefusePickle(absl::string_view path) {
  return InvalidArgument(path, ": it is a pickle, which is never loaded because it can run code; ",
                         "convert it to safetensors first");
}

// Leaves out the first bytes of another reader's.
class OffsetReader final : public ByteReader {
 public:
  OffsetReader(std::unique_ptr<ByteReader> all, int64_t start)
      : all_(std::move(all)), start_(start) {}

  absl::Status Read(int64_t offset, int64_t size, char* out) override {
    return all_->Read(start_ + offset, size, out);
  }
  absl::Status Finish() override { return all_->Finish(); }

 private:
  const std::unique_ptr<ByteReader> all_;
  const int64_t start_;
};

absl::Status AddNpy(std::string name, StoredBytes bytes, int64_t size, std::optional<DType> untyped,
                    Checkpoint& checkpoint) {
  SW_ASSIGN_OR_RETURN(const auto reader, bytes.open());
  SW_ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(*reader, size, bytes.origin, untyped));
  // No later read would check an empty array's member.
  if (header.data_bytes == 0) SW_RETURN_IF_ERROR(reader->Finish());
  if (const int64_t extra = size - header.data_offset - header.data_bytes; extra > 0) {
    checkpoint.warnings.push_back(
        absl::StrCat(bytes.origin, ": ", extra, " bytes after the array are ignored"));
  }
  checkpoint.has_untyped |= header.untyped;
  bytes.open = [open = bytes.open,
                start = header.data_offset]() -> absl::StatusOr<std::unique_ptr<ByteReader>> {
    SW_ASSIGN_OR_RETURN(auto all, open());
    return std::make_unique<OffsetReader>(std::move(all), start);
  };
  checkpoint.arrays.push_back(
      NamedArray::Of(std::move(name), SourceOfBytes({header.dtype, header.shape}, std::move(bytes),
                                                    {header.fortran_order, header.big_endian})));
  return absl::OkStatus();
}

// NumPy goes by the magic string, whatever the name. A Mac adds "__MACOSX/._a.npy" beside "a.npy".
absl::StatusOr<bool> IsArray(const ZipMember& member) {
  if (absl::EndsWith(member.name, ".npy")) return !absl::StartsWith(member.name, "__MACOSX/");
  std::string start(std::min<int64_t>(member.size, kNpyMagic.size()), '\0');
  SW_ASSIGN_OR_RETURN(const auto reader, member.bytes.open());
  SW_RETURN_IF_ERROR(reader->Read(0, static_cast<int64_t>(start.size()), start.data()));
  return start == kNpyMagic;
}

absl::Status AddMember(const std::string& name, const ZipMember& member, const OpenOptions& options,
                       Checkpoint& checkpoint) {
  absl::Status status = AddNpy(name, member.bytes, member.size, options.untyped, checkpoint);
  if (!absl::IsInvalidArgument(status)) return status;
  if (!options.skip_unsupported) {
    return InvalidArgument(status.message(), " (--skip-unsupported reads the other arrays)");
  }
  checkpoint.warnings.push_back(absl::StrCat(status.message(), "; it is left out"));
  checkpoint.skipped.emplace(name, std::move(status));
  return absl::OkStatus();
}

absl::Status AddNpz(const std::shared_ptr<File>& file, const OpenOptions& options,
                    Checkpoint& checkpoint) {
  SW_ASSIGN_OR_RETURN(const std::vector<ZipMember> members, ListZip(file));
  std::set<std::string> names;
  bool has_pickle = false;
  for (const ZipMember& member : members) {
    absl::string_view name = member.name;
    if (absl::EndsWith(name, "/")) continue;
    SW_ASSIGN_OR_RETURN(const bool is_array, IsArray(member));
    if (!is_array) {
      has_pickle |= absl::EndsWith(name, ".pkl");
      checkpoint.warnings.push_back(member.bytes.origin + ": not an array, so it is left out");
      continue;
    }
    absl::ConsumeSuffix(&name, ".npy");
    if (!names.emplace(name).second) return Damaged(member.bytes.origin, "it appears twice");
    SW_RETURN_IF_ERROR(AddMember(std::string(name), member, options, checkpoint));
  }
  if (names.empty() && has_pickle) return RefusePickle(file->path());
  if (names.empty() && !members.empty()) {
    return InvalidArgument(file->path(), ": the archive holds no .npy arrays");
  }
  checkpoint.has_checksums = true;
  return absl::OkStatus();
}

absl::Status AddSafetensors(const std::shared_ptr<File>& file, Checkpoint& checkpoint) {
  SW_ASSIGN_OR_RETURN(SafetensorsHeader header, ReadSafetensorsHeader(*file));
  for (SafetensorsEntry& entry : header.entries) {
    checkpoint.arrays.push_back(NamedArray::Of(
        std::move(entry.name), SourceOfBytes(entry.spec, BytesInFile(file, entry.start))));
  }
  checkpoint.metadata = std::move(header.metadata);
  return absl::OkStatus();
}

absl::StatusOr<Format> Recognize(const File& file) {
  SW_ASSIGN_OR_RETURN(const std::string start, file.Read(0, std::min<int64_t>(file.size(), 32)));
  if (absl::StartsWith(start, kNpyMagic)) return Format::kNpy;
  // The length of a large safetensors header can spell the magic of a zip.
  if (start.size() > 8 && start[8] == '{') return Format::kSafetensors;
  if (absl::StartsWith(start, "PK\3\4") || absl::StartsWith(start, "PK\5\6")) return Format::kNpz;
  if (start.empty()) return Damaged(file.path(), "the file is empty");
  if (absl::StartsWith(start, "version https://git-lfs")) {
    return Damaged(file.path(), "it is a Git LFS pointer, not the data; run `git lfs pull`");
  }
  const std::optional<Format> named = FormatOfName(file.path());
  if (named != Format::kSafetensors && start[0] == '\x80') return RefusePickle(file.path());
  if (named) return *named;  // Its reader will say what is wrong.
  return InvalidArgument(file.path(), ": not a .safetensors, .npy or .npz file");
}

}  // namespace

std::optional<Format> FormatOfName(absl::string_view name) {
  if (absl::EndsWithIgnoreCase(name, kSafetensorsEnding)) return Format::kSafetensors;
  if (absl::EndsWithIgnoreCase(name, ".npz")) return Format::kNpz;
  if (absl::EndsWithIgnoreCase(name, ".npy")) return Format::kNpy;
  return std::nullopt;
}

absl::StatusOr<Checkpoint> ReadSingleFile(const std::shared_ptr<File>& file,
                                          const OpenOptions& options) {
  Checkpoint checkpoint;
  checkpoint.path = file->path();
  checkpoint.files = {BaseName(file->path())};
  SW_ASSIGN_OR_RETURN(checkpoint.format, Recognize(*file));
  if (checkpoint.format == Format::kNpy) {
    SW_RETURN_IF_ERROR(AddNpy(StemOf(file->path()), BytesInFile(file, 0), file->size(),
                              options.untyped, checkpoint));
  } else if (checkpoint.format == Format::kNpz) {
    SW_RETURN_IF_ERROR(AddNpz(file, options, checkpoint));
  } else {
    SW_RETURN_IF_ERROR(AddSafetensors(file, checkpoint));
  }
  return checkpoint;
}

}  // namespace shardwise
