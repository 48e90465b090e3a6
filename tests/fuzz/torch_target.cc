// PyTorch's files. An input is a whole archive, or a pickle, which is put in one beside two
// storages, so that it needs no checksums. After a 'D' the pickle is the metadata of a distributed
// checkpoint, whose one file holds a float32[2,3] in its first 1,024 bytes.

#include <numeric>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/formats/zip.h"
#include "cc/fs/file.h"
#include "cc/fs/path.h"
#include "tests/fuzz/laws.h"
#include "tests/fuzz/targets.h"

namespace shardwise::fuzz {
namespace {

using namespace std::string_literals;

void WriteArchive(const std::string& path, absl::string_view pickle) {
  std::string storage(256, '\0');
  std::iota(storage.begin(), storage.end(), '\0');
  const auto zip = SW_MUST(ZipWriter::Create(SW_MUST(File::Create(path, 0))));
  SW_MUST(zip->BeginMember("a/data.pkl", /*deflate=*/false));
  SW_MUST(zip->Append(pickle));
  for (const bool deflate : {false, true}) {
    SW_MUST(zip->BeginMember(deflate ? "a/data/1" : "a/data/0", deflate));
    SW_MUST(zip->Append(storage));
  }
  SW_MUST(zip->Finish());
}

// _rebuild_tensor_v2(storage "0", 0, (2, 3), (3, 1), False, None), after a string that is dropped,
// which makes its archive 1,024 bytes long.
std::string BoxPickle(size_t padding) {
  return "\x80\x02X"s + static_cast<char>(padding % 256) + static_cast<char>(padding / 256) +
         "\0\0"s + std::string(padding, ' ') +
         "0ctorch._utils\n_rebuild_tensor_v2\n((X\7\0\0\0storagectorch\nFloatStorage\nX\1\0\0\0"
         "0NK\6tQK\0K\2K\3\x86K\3K\1\x86\x89NtR."s;
}

absl::Status Read(absl::string_view input, const std::string& folder) {
  SW_MUST(MakeFolders(folder));
  const absl::Cleanup remove = [&] { SW_MUST(RemoveTree(folder)); };
  std::string path = JoinPath(folder, "fuzzed.pt");
  if (absl::ConsumePrefix(&input, "D")) {
    WriteArchive(path, BoxPickle(0));
    WriteArchive(JoinPath(folder, "__0_0.distcp"),
                 BoxPickle(1024 - SW_MUST(File::Open(path))->size()));
    SW_MUST(WriteWholeFile(JoinPath(folder, ".metadata"), input));
    path = folder;
  } else if (absl::StartsWith(input, "PK")) {
    SW_MUST(WriteWholeFile(path, input));
  } else {
    WriteArchive(path, input);
  }
  OpenOptions lenient;
  lenient.skip_unsupported = true;
  const absl::Status strictly = OpenCheckpoint(path).status();
  const absl::StatusOr<Checkpoint> checkpoint = OpenCheckpoint(path, lenient);
  SW_LAW(strictly.ok() == (checkpoint.ok() && checkpoint->skipped.empty()), strictly.ToString());
  SW_RETURN_IF_ERROR(checkpoint.status());
  SW_RETURN_IF_ERROR(ReadEveryWay(*checkpoint).status());
  return strictly;
}

}  // namespace

absl::Status FuzzTorch(absl::string_view input) {
  const std::string folder = ScratchPath();
  return CheckRefusal(Read(input, folder), folder);
}

}  // namespace shardwise::fuzz
