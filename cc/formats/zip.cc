#include "cc/formats/zip.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/formats/crc32.h"
#include "cc/formats/endian.h"
#include "cc/formats/limits.h"
#include "cc/fs/messages.h"

namespace shardwise {

// A File as minizip wants it: with a position. It keeps the first error, of which minizip passes on
// only that there was one, and buffers small reads, since minizip reads headers byte by byte.
struct ZipStream {
  explicit ZipStream(std::shared_ptr<File> opened) : file(std::move(opened)), end(file->size()) {}

  absl::Status Read(int64_t size, char* out) {
    constexpr int64_t kBufferBytes = 1024;
    if (size > kBufferBytes) return file->Read(position, size, out);
    if (position < buffer_start ||
        position + size > buffer_start + static_cast<int64_t>(buffer.size())) {
      SW_ASSIGN_OR_RETURN(buffer, file->Read(position, std::min(kBufferBytes, end - position)));
      buffer_start = position;
    }
    buffer.copy(out, size, position - buffer_start);
    return absl::OkStatus();
  }

  // Runs a read or a write of `size` bytes, and returns how many were done.
  uLong Move(int64_t size, absl::FunctionRef<absl::Status()> move) noexcept {
    if (status.ok()) status = CatchAll(move);
    if (!status.ok()) return 0;
    position += size;
    end = std::max(end, position);
    return size;
  }

  // NOLINTBEGIN(google-runtime-int): minizip's signatures.
  zlib_filefunc64_def Functions() {
    zlib_filefunc64_def table = {};
    table.opaque = this;
    table.zopen64_file = [](voidpf self, const void* /*name*/, int /*mode*/) { return self; };
    table.zclose_file = [](voidpf /*self*/, voidpf /*stream*/) { return 0; };
    table.zerror_file = [](voidpf self, voidpf /*stream*/) { return Of(self).status.ok() ? 0 : 1; };
    table.ztell64_file = [](voidpf self, voidpf /*stream*/) -> ZPOS64_T {
      return Of(self).position;
    };
    table.zseek64_file = [](voidpf self, voidpf /*stream*/, ZPOS64_T offset, int origin) -> long {
      ZipStream& stream = Of(self);
      if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += stream.position;
      if (origin == ZLIB_FILEFUNC_SEEK_END) offset += stream.end;
      if (offset > static_cast<ZPOS64_T>(stream.end)) return -1;
      stream.position = static_cast<int64_t>(offset);
      return 0;
    };
    table.zread_file = [](voidpf self, voidpf /*stream*/, void* out, uLong wanted) -> uLong {
      ZipStream& stream = Of(self);
      const int64_t size = std::min(static_cast<int64_t>(wanted), stream.end - stream.position);
      if (wanted == 0) return 0;
      return stream.Move(size, [&] {
        // minizip would take the end of the file for zeros.
        if (size == 0) return Damaged(stream.file->path(), "the file is cut short");
        return stream.Read(size, static_cast<char*>(out));
      });
    };
    table.zwrite_file = [](voidpf self, voidpf /*stream*/, const void* data, uLong size) {
      ZipStream& stream = Of(self);
      stream.Move(static_cast<int64_t>(size), [&] {
        return stream.file->Write(stream.position, {static_cast<const char*>(data), size});
      });
      return size;  // The writer checks `status`. Told of a failure, minizip would leak a header.
    };
    return table;
  }
  // NOLINTEND(google-runtime-int)

  static ZipStream& Of(voidpf self) { return *static_cast<ZipStream*>(self); }

  const std::shared_ptr<File> file;
  int64_t position = 0;
  int64_t end;
  absl::Status status;
  std::string buffer;
  int64_t buffer_start = 0;
};

namespace {

constexpr int64_t kMostPerCall = int64_t{1} << 30;  // minizip counts in ints.
constexpr size_t kLongestName = std::numeric_limits<uint16_t>::max();

constexpr char kBadHeader[] = "the member's header is damaged";
constexpr char kBadCrc[] = "the member does not match its CRC: the file was altered";

class Archive {
 public:
  explicit Archive(std::shared_ptr<File> file) : stream_(std::move(file)) {
    zlib_filefunc64_def functions = stream_.Functions();
    handle_ = unzOpen2_64("", &functions);
  }
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive() {
    if (handle_ != nullptr) unzClose(handle_);
  }

  unzFile get() const { return handle_; }  // minizip's functions refuse null.

  absl::Status OpenMember(uint64_t directory_offset, absl::string_view origin) const {
    return Check(unzSetOffset64(handle_, directory_offset) == UNZ_OK &&
                     unzOpenCurrentFile(handle_) == UNZ_OK,
                 origin, kBadHeader);
  }

  absl::Status Check(bool ok, absl::string_view origin, absl::string_view problem) const {
    SW_RETURN_IF_ERROR(stream_.status);
    return ok ? absl::OkStatus() : Damaged(origin, problem);
  }

 private:
  ZipStream stream_;
  unzFile handle_;
};

// Reads straight from the file, in any order. The CRC follows the reads that go on from the last.
class StoredMemberReader final : public ByteReader {
 public:
  // `checked` is null if there is no CRC.
  StoredMemberReader(std::shared_ptr<File> bytes, uint32_t crc,
                     std::shared_ptr<std::atomic<bool>> checked, std::string origin)
      : bytes_(std::move(bytes)),
        expected_(crc),
        checked_(std::move(checked)),
        origin_(std::move(origin)) {}

  absl::Status Read(int64_t offset, int64_t size, char* out) override {
    SW_RETURN_IF_ERROR(bytes_->Read(offset, size, out));
    if (checked_ != nullptr && offset <= covered_ && covered_ < offset + size) {
      crc_ = UpdateCrc32(
          crc_, {out + (covered_ - offset), static_cast<size_t>(offset + size - covered_)});
      covered_ = offset + size;
    }
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    if (checked_ == nullptr || (covered_ < bytes_->size() && *checked_)) return absl::OkStatus();
    ScratchBuffer buffer;
    while (covered_ < bytes_->size()) {
      const int64_t size = std::min<int64_t>(bytes_->size() - covered_, 256 << 10);
      SW_RETURN_IF_ERROR(Read(covered_, size, buffer.Reserve(size)));
    }
    *checked_ = crc_ == expected_;
    return crc_ == expected_ ? absl::OkStatus() : Damaged(origin_, kBadCrc);
  }

 private:
  const std::shared_ptr<File> bytes_;
  const uint32_t expected_;
  const std::shared_ptr<std::atomic<bool>> checked_;
  const std::string origin_;
  uint32_t crc_ = 0;
  int64_t covered_ = 0;  // The bytes that are in `crc_`.
};

class DeflatedMemberReader final : public ByteReader {
 public:
  DeflatedMemberReader(std::shared_ptr<File> file, uint64_t where, int64_t size, std::string origin)
      : archive_(std::move(file)), where_(where), size_(size), origin_(std::move(origin)) {}

  absl::Status Read(int64_t offset, int64_t size, char* out) override {
    if (open_ && offset < position_) SW_RETURN_IF_ERROR(Finish());
    if (!open_) {
      SW_RETURN_IF_ERROR(archive_.OpenMember(where_, origin_));
      open_ = true;
      position_ = 0;
    }
    SW_RETURN_IF_ERROR(SkipTo(offset));
    return ReadNext(size, out);
  }

  absl::Status Finish() override {
    if (!open_) return absl::OkStatus();
    SW_RETURN_IF_ERROR(SkipTo(size_));
    open_ = false;
    return archive_.Check(unzCloseCurrentFile(archive_.get()) == UNZ_OK, origin_, kBadCrc);
  }

 private:
  absl::Status SkipTo(int64_t offset) {
    ScratchBuffer buffer;
    while (position_ < offset) {
      const int64_t size = std::min<int64_t>(offset - position_, 64 << 10);
      SW_RETURN_IF_ERROR(ReadNext(size, buffer.Reserve(size)));
    }
    return absl::OkStatus();
  }

  absl::Status ReadNext(int64_t size, char* out) {
    for (int64_t done = 0; done < size;) {
      const int count =
          unzReadCurrentFile(archive_.get(), out + done, std::min(size - done, kMostPerCall));
      SW_RETURN_IF_ERROR(archive_.Check(count > 0, origin_, "the member is damaged or cut short"));
      done += count;
    }
    position_ += size;
    return absl::OkStatus();
  }

  Archive archive_;
  const uint64_t where_;
  const int64_t size_;
  const std::string origin_;
  bool open_ = false;
  int64_t position_ = 0;
};

absl::Status CheckMember(const unz_file_info64& info, absl::string_view origin) {
  constexpr uint64_t kBestDeflateRatio = 1032;
  const bool deflated = info.compression_method == Z_DEFLATED;
  if ((info.flag & 1) != 0) return InvalidArgument(origin, ": encrypted members are not supported");
  if (!deflated && info.compression_method != 0) {
    return InvalidArgument(origin, ": zip method ", info.compression_method,
                           " is not supported; stored and deflated members are");
  }
  const uint64_t ratio = deflated ? kBestDeflateRatio : 1;
  if (info.uncompressed_size > 0 && (info.uncompressed_size - 1) / ratio >= info.compressed_size) {
    return Damaged(
        origin, info.compressed_size, " bytes cannot hold the ", info.uncompressed_size,
        " that the archive claims",
        deflated ? absl::StrCat(", by deflate's limit of ", kBestDeflateRatio, " to 1") : "");
  }
  if (deflated && info.uncompressed_size > kMaxInflatedBytes) {
    return Error(absl::StatusCode::kResourceExhausted, origin, ": ", info.uncompressed_size,
                 " inflated bytes is past the limit of ", kMaxInflatedBytes);
  }
  return absl::OkStatus();
}

std::string OriginOf(const File& file, absl::string_view member) {
  return absl::StrCat(file.path(), ", member ", QuoteName(member));
}

}  // namespace

absl::StatusOr<std::shared_ptr<ZipArchive>> ZipArchive::Open(std::shared_ptr<File> file) {
  std::shared_ptr<ZipArchive> archive(new ZipArchive(std::move(file)));
  SW_RETURN_IF_ERROR(archive->ReadDirectory());
  archive->checked_ = std::vector<std::atomic<bool>>(archive->members_.size());
  return archive;
}

absl::Status ZipArchive::ReadDirectory() {
  // An end record alone, which minizip cannot open: zero members, then a comment's length.
  const std::string empty = "PK\5\6" + std::string(16, '\0');
  constexpr int64_t kEndRecordBytes = 22;
  SW_ASSIGN_OR_RETURN(const std::string start, file_->Read(0, kEndRecordBytes));
  if (absl::StartsWith(start, empty)) {
    const auto size = static_cast<int64_t>(FromLittleEndian(start.substr(empty.size())));
    SW_ASSIGN_OR_RETURN(comment_, file_->Read(kEndRecordBytes, size));
    return absl::OkStatus();
  }
  const Archive archive(file_);
  const auto check = [&](bool ok) {
    return archive.Check(ok, path(), "the zip directory is damaged, or the file is cut short");
  };
  unz_global_info64 global = {};
  SW_RETURN_IF_ERROR(check(unzGetGlobalInfo64(archive.get(), &global) == UNZ_OK));
  if (global.number_entry > kMaxArchiveMembers) {
    return Error(absl::StatusCode::kResourceExhausted, path(), ": ", global.number_entry,
                 " members is past the limit of ", kMaxArchiveMembers);
  }
  SW_RETURN_IF_ERROR(check(global.number_entry > 0));
  comment_.resize(global.size_comment);
  SW_RETURN_IF_ERROR(check(unzGetGlobalComment(archive.get(), comment_.data(), comment_.size()) ==
                           static_cast<int>(comment_.size())));
  std::string name(kLongestName, '\0');
  uint64_t room = file_->size();  // Members that overlap would inflate without bound.
  for (uint64_t i = 0; i < global.number_entry; ++i) {
    unz_file_info64 info = {};
    SW_RETURN_IF_ERROR(
        check((i == 0 ? unzGoToFirstFile : unzGoToNextFile)(archive.get()) == UNZ_OK &&
              unzGetCurrentFileInfo64(archive.get(), &info, name.data(), name.size(), nullptr, 0,
                                      nullptr, 0) == UNZ_OK &&
              info.compressed_size <= room));
    room -= info.compressed_size;
    members_.push_back({name.substr(0, info.size_filename),
                        static_cast<int64_t>(info.uncompressed_size),
                        static_cast<uint32_t>(info.crc), info.compression_method == Z_DEFLATED,
                        unzGetOffset64(archive.get())});
    SW_RETURN_IF_ERROR(CheckMember(info, OriginOf(*file_, members_.back().name)));
  }
  // In a file that is cut short, minizip may find the directory of an archive within a member. Its
  // offsets count from there.
  SW_ASSIGN_OR_RETURN(const std::string entry,
                      file_->Read(static_cast<int64_t>(members_[0].directory_offset), 4));
  return check(entry == "PK\1\2" || !absl::StartsWith(start, "PK\3\4"));
}

StoredBytes ZipArchive::Bytes(size_t index, Crc crc) const {
  const auto open = [self = shared_from_this(), index,
                     crc]() -> absl::StatusOr<std::unique_ptr<ByteReader>> {
    const Member& member = self->members_[index];
    const std::string origin = OriginOf(*self->file_, member.name);
    if (member.deflated) {
      return std::make_unique<DeflatedMemberReader>(self->file_, member.directory_offset,
                                                    member.size, origin);
    }
    const Archive archive(self->file_);
    SW_RETURN_IF_ERROR(archive.OpenMember(member.directory_offset, origin));
    const auto start = static_cast<int64_t>(unzGetCurrentFileZStreamPos64(archive.get()));
    SW_ASSIGN_OR_RETURN(auto bytes, File::Slice(self->file_, start, member.size));
    const bool has_crc = crc == Crc::kCheck || member.crc != 0;
    // The pointer keeps the archive, and so the flag, alive.
    const std::shared_ptr<std::atomic<bool>> checked(self, &self->checked_[index]);
    return std::make_unique<StoredMemberReader>(std::move(bytes), member.crc,
                                                has_crc ? checked : nullptr, origin);
  };
  return {OriginOf(*file_, members_[index].name), open, /*seekable=*/!members_[index].deflated};
}

ZipWriter::ZipWriter(std::shared_ptr<File> file)
    : stream_(std::make_unique<ZipStream>(std::move(file))) {}

absl::StatusOr<std::unique_ptr<ZipWriter>> ZipWriter::Create(std::shared_ptr<File> file) {
  std::unique_ptr<ZipWriter> writer(new ZipWriter(std::move(file)));
  zlib_filefunc64_def functions = writer->stream_->Functions();
  writer->zip_ = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions);
  SW_RETURN_IF_ERROR(writer->Check(writer->zip_ != nullptr ? ZIP_OK : ZIP_INTERNALERROR));
  return writer;
}

ZipWriter::~ZipWriter() {
  if (zip_ != nullptr) zipClose(zip_, nullptr);
}

absl::Status ZipWriter::Check(int result) const {
  SW_RETURN_IF_ERROR(stream_->status);
  if (result == ZIP_OK) return absl::OkStatus();
  return Error(absl::StatusCode::kInternal, stream_->file->path(), ": minizip error ", result);
}

absl::Status ZipWriter::BeginMember(const std::string& name, bool deflate) {
  constexpr uLong kUtf8Name = 1 << 11;
  constexpr uLong kFirstOfJanuary1980 = 0x21 << 16;
  constexpr int kMemoryLevel = 8;
  if (name.size() > kLongestName) return InvalidArgument(QuoteName(name), " is too long a name");
  zip_fileinfo info = {};
  info.dosDate = kFirstOfJanuary1980;
  return Check(zipOpenNewFileInZip4_64(
      zip_, name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr, deflate ? Z_DEFLATED : 0,
      deflate ? Z_DEFAULT_COMPRESSION : 0, /*raw=*/0, -MAX_WBITS, kMemoryLevel, Z_DEFAULT_STRATEGY,
      /*password=*/nullptr, 0, /*versionMadeBy=*/0, kUtf8Name, /*zip64=*/1));
}

absl::Status ZipWriter::Append(absl::string_view bytes) {
  while (!bytes.empty()) {
    const absl::string_view part = bytes.substr(0, kMostPerCall);
    SW_RETURN_IF_ERROR(Check(zipWriteInFileInZip(zip_, part.data(), part.size())));
    bytes.remove_prefix(part.size());
  }
  return absl::OkStatus();
}

absl::Status ZipWriter::Finish(const std::string& comment) {
  return Check(zipClose(std::exchange(zip_, nullptr), comment.c_str()));
}

}  // namespace shardwise
