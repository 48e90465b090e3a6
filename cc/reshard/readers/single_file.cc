#include "cc/reshard/readers/single_file.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/formats/npy.h"
#include "cc/formats/outline.h"
#include "cc/formats/safetensors.h"
#include "cc/formats/stored_array.h"
#include "cc/formats/torch_archive.h"
#include "cc/formats/zip.h"
#include "cc/fs/path.h"

namespace shardwise {
namespace {

constexpr absl::string_view kZipMagic = "PK\3\4";
constexpr absl::string_view kEmptyZipMagic = "PK\5\6";

absl::Status RefusePickle(absl::string_view path) {
  return InvalidArgument(
      path, ": a bare pickle is never loaded, only the zip format that torch.save has ",
      "written since PyTorch 1.6; load it where you trust it, and save it again");
}

// `bytes` gives those of the .npy. It is called again for each pass, so that an array that is not
// being read takes little memory.
template <typename MakeBytes>
absl::Status AddNpy(std::string name, MakeBytes bytes, int64_t size, std::optional<DType> untyped,
                    Checkpoint& checkpoint) {
  const StoredBytes stored = bytes();
  SW_ASSIGN_OR_RETURN(const auto reader, stored.open());
  SW_ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(*reader, size, stored.origin, untyped));
  // No later read would check an empty array's member.
  if (header.data_bytes == 0) SW_RETURN_IF_ERROR(reader->Finish());
  if (const int64_t extra = size - header.data_offset - header.data_bytes; extra > 0) {
    checkpoint.warnings.push_back(
        absl::StrCat(stored.origin, ": ", extra, " bytes after the array are ignored"));
  }
  checkpoint.has_untyped |= header.untyped;
  const auto source = [bytes, start = header.data_offset, fortran = header.fortran_order,
                       big_endian = header.big_endian](const NamedArray& array,
                                                       int64_t /*position*/) {
    return SourceOfBytes(array.spec, BytesFrom(bytes(), start),
                         {fortran ? FortranStrides(array.spec) : Shape(), big_endian});
  };
  checkpoint.arrays.push_back(
      {std::move(name), {header.dtype, header.shape}, Layout::Whole(), source});
  return absl::OkStatus();
}

// NumPy goes by the magic string, whatever the name. A Mac adds "__MACOSX/._a.npy" beside "a.npy".
absl::StatusOr<bool> IsArray(const ZipArchive& archive, size_t index) {
  const ZipArchive::Member& member = archive.members()[index];
  if (absl::EndsWith(member.name, ".npy")) return !absl::StartsWith(member.name, "__MACOSX/");
  std::string start(std::min<int64_t>(member.size, kNpyMagic.size()), '\0');
  SW_ASSIGN_OR_RETURN(const auto reader, archive.Bytes(index).open());
  SW_RETURN_IF_ERROR(reader->Read(0, static_cast<int64_t>(start.size()), start.data()));
  return start == kNpyMagic;
}

absl::Status AddNpz(const std::shared_ptr<const ZipArchive>& archive, const OpenOptions& options,
                    Checkpoint& checkpoint) {
  const std::vector<ZipArchive::Member>& members = archive->members();
  checkpoint.arrays.reserve(members.size());
  bool has_pickle = false;
  for (size_t index = 0; index < members.size(); ++index) {
    absl::string_view name = members[index].name;
    if (absl::EndsWith(name, "/")) continue;
    SW_ASSIGN_OR_RETURN(const bool is_array, IsArray(*archive, index));
    if (!is_array) {
      has_pickle |= absl::EndsWith(name, ".pkl");
      checkpoint.warnings.push_back(archive->Bytes(index).origin +
                                    ": not an array, so it is left out");
      continue;
    }
    absl::ConsumeSuffix(&name, ".npy");
    const absl::Status added = AddNpy(
        std::string(name), [archive, index] { return archive->Bytes(index); }, members[index].size,
        options.untyped, checkpoint);
    SW_RETURN_IF_ERROR(absl::IsInvalidArgument(added)
                           ? LeaveOut(std::string(name), added, options, checkpoint)
                           : added);
  }
  if (checkpoint.arrays.empty() && checkpoint.skipped.empty() && !members.empty()) {
    if (has_pickle) return RefusePickle(archive->path());
    return InvalidArgument(archive->path(), ": the archive holds no .npy arrays");
  }
  if (const std::string* twice = SortByName(checkpoint.arrays)) {
    return Damaged(checkpoint.Find(*twice)->shard(0)->origin(), "it appears twice");
  }
  if (absl::StartsWith(archive->comment(), kOutlineStart))
    checkpoint.metadata[kOutlineKey] = archive->comment();
  checkpoint.has_checksums = true;
  return absl::OkStatus();
}

absl::Status AddTorch(const std::shared_ptr<const ZipArchive>& archive, const OpenOptions& options,
                      Checkpoint& checkpoint) {
  SW_ASSIGN_OR_RETURN(TorchContents contents, ReadTorchArchive(archive));
  for (const auto& [name, why] : contents.unsupported) {
    SW_RETURN_IF_ERROR(LeaveOut(name, why, options, checkpoint));
  }
  checkpoint.format = Format::kTorch;
  checkpoint.has_checksums = contents.has_checksums;
  checkpoint.arrays = std::move(contents.arrays);
  if (const std::string* twice = SortByName(checkpoint.arrays))
    return TwoLeaves(archive->path(), *twice);
  if (contents.outline.is_none()) return absl::OkStatus();
  const absl::StatusOr<std::string> outline = FormatOutline(contents.outline);
  SW_RETURN_IF_ERROR(Annotate(outline.status(), archive->path()));
  checkpoint.metadata[kOutlineKey] = *outline;
  return absl::OkStatus();
}

absl::Status AddSafetensors(const std::shared_ptr<File>& file, Checkpoint& checkpoint) {
  const auto add = [&](SafetensorsEntry entry) {
    const auto source = [file, start = entry.start](const NamedArray& array, int64_t /*position*/) {
      return SourceOfBytes(array.spec, BytesInFile(file, start));
    };
    checkpoint.arrays.push_back(
        {std::move(entry.name), std::move(entry.spec), Layout::Whole(), source});
    return absl::OkStatus();
  };
  SW_ASSIGN_OR_RETURN(SafetensorsHeader header, ScanSafetensors(*file, add));
  if (const std::string* twice = SortByName(checkpoint.arrays))
    return RepeatedKey(file->path(), *twice);
  checkpoint.metadata = std::move(header.metadata);
  return absl::OkStatus();
}

// Any zip archive is Format::kNpz here.
absl::StatusOr<Format> Recognize(const File& file) {
  SW_ASSIGN_OR_RETURN(const std::string start, file.Read(0, std::min<int64_t>(file.size(), 256)));
  if (start.empty()) return Damaged(file.path(), "the file is empty");
  // Also if the file is cut short within it.
  const auto has = [&](absl::string_view magic) {
    return absl::StartsWith(magic, start.substr(0, magic.size()));
  };
  if (has(kNpyMagic)) return Format::kNpy;
  // The length of a large safetensors header can spell the magic of a zip.
  const absl::string_view header = absl::ClippedSubstr(start, 8);
  if (absl::StartsWith(absl::StripLeadingAsciiWhitespace(header), "{")) return Format::kSafetensors;
  if (has(kZipMagic) || has(kEmptyZipMagic)) return Format::kNpz;
  if (absl::StartsWith(start, "version https://git-lfs")) {
    return Damaged(file.path(), "it is a Git LFS pointer, not the data; run `git lfs pull`");
  }
  const std::optional<Format> named = FormatOfName(file.path());
  if (named != Format::kSafetensors && start[0] == '\x80') return RefusePickle(file.path());
  if (named) return *named;  // Its reader will say what is wrong.
  return InvalidArgument(file.path(),
                         ": not a .safetensors, .npy or .npz file, nor one of torch.save");
}

}  // namespace

bool HasPyTorchEnding(absl::string_view name) {
  return absl::EndsWithIgnoreCase(name, ".pt") || absl::EndsWithIgnoreCase(name, ".pth") ||
         absl::EndsWithIgnoreCase(name, ".bin");
}

absl::Status LeaveOut(const std::string& name, const absl::Status& why, const OpenOptions& options,
                      Checkpoint& checkpoint) {
  if (!options.skip_unsupported) {
    return InvalidArgument(why.message(), " (--skip-unsupported reads the other arrays)");
  }
  checkpoint.warnings.push_back(absl::StrCat(why.message(), "; it is left out"));
  checkpoint.skipped.emplace(name, why);
  return absl::OkStatus();
}

absl::Status TwoLeaves(absl::string_view path, absl::string_view name) {
  return InvalidArgument(path, ": two of its leaves would both be named ", QuoteName(name),
                         "; give one of them another key");
}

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
    SW_RETURN_IF_ERROR(AddNpy(
        StemOf(file->path()), [file] { return BytesInFile(file, 0); }, file->size(),
        options.untyped, checkpoint));
  } else if (checkpoint.format == Format::kNpz) {
    SW_ASSIGN_OR_RETURN(const auto archive, ZipArchive::Open(file));
    SW_RETURN_IF_ERROR(
        (IsTorchArchive(*archive) ? AddTorch : AddNpz)(archive, options, checkpoint));
  } else {
    SW_RETURN_IF_ERROR(AddSafetensors(file, checkpoint));
  }
  return checkpoint;
}

}  // namespace shardwise
