// A new file or folder that appears whole or not at all, in any store.
//
//   SW_ASSIGN_OR_RETURN(auto output, Output::Begin(path, options));
//   SW_ASSIGN_OR_RETURN(auto file, output->Create("manifest.json", text.size()));
//   SW_RETURN_IF_ERROR(file->Write(0, text));
//   return output->Commit();
//
// Where folders can be renamed, it is made beside its path and moved there (staging.h). Elsewhere
// it is made in place, and one of its files is the commit (bucket_output.h).

#ifndef SHARDWISE_CC_FS_OUTPUT_H_
#define SHARDWISE_CC_FS_OUTPUT_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/fs/file.h"
#include "cc/fs/store.h"

namespace shardwise {

// A file of an output.
class OutputFile {
 public:
  virtual ~OutputFile() = default;

  // Thread-safe, unless the site is `streamed`: then each write must begin where the last ended.
  virtual absl::Status Write(int64_t offset, absl::string_view bytes) = 0;
  // Call it after the last write.
  virtual absl::Status Finish() = 0;
};

// All that another process needs in order to write files of an output.
struct OutputSite {
  // Of the folder's file `name`, or for "" of the output that is one file.
  std::string PathOf(absl::string_view name) const;
  // What to call a file that must not collide with an earlier output's: "shard.TAG.safetensors".
  std::string Tagged(absl::string_view name) const;

  // OK if this process sees the very store that the output is in, and can write to it.
  absl::Status Probe() const;
  // Takes up a file: one that Output::Create has made or, if it is `streamed`, a new one.
  absl::StatusOr<std::unique_ptr<OutputFile>> Open(absl::string_view name, int64_t size,
                                                   File::Handle handle) const;

  // To travel.
  std::string Serialize() const;
  static absl::StatusOr<OutputSite> Parse(absl::string_view text);

  std::string path;
  std::string witness;    // A path with a random name, which exists while the output is written.
  std::string tag;        // Empty if files keep their plain names.
  bool streamed = false;  // Each file has one writer, which goes from front to back.
  bool sync = true;
};

struct OutputOptions {
  // The file that makes a folder a checkpoint, and names its other files. Empty if the output is
  // one file.
  std::string commit_file;
  // Whether a name is that of one of those other files, in an output of this kind.
  bool (*is_part)(absl::string_view name) = nullptr;
  // Tags the parts even in an empty bucket folder, so that two writers never mix theirs.
  bool always_tag = false;
  bool replace = false;  // Without it, a path that is occupied is ALREADY_EXISTS.
  // What is in the folder stays, but for the commit file and the parts.
  bool keep_others = false;
  bool sync = true;
};

// Destroying it before Commit removes what was written. What a killed process has written is
// removed by the next output to the same path.
class Output {
 public:
  // `path` is resolved.
  static absl::StatusOr<std::unique_ptr<Output>> Begin(const std::string& path,
                                                       const OutputOptions& options);
  virtual ~Output() = default;

  virtual const OutputSite& site() const = 0;
  // `name` is as for OutputSite::PathOf. `size` may be UploadOptions::kUnknownSize.
  virtual absl::StatusOr<std::unique_ptr<OutputFile>> Create(const std::string& name, int64_t size,
                                                             File::Handle handle) = 0;
  // Says that other processes have been told to write files, which may thus appear even after this
  // has been given up.
  virtual void ExpectLateFiles() {}
  // ABORTED if another writer has come first.
  virtual absl::Status Commit() = 0;
};

// Whether there is anything at `path` but an empty folder, or the remains of a killed first write.
absl::StatusOr<bool> IsOccupied(const std::string& path);

// Writes a file from its start, in many small pieces. Flush it at the end.
class FileAppender {
 public:
  explicit FileAppender(OutputFile& file) : file_(file) {}

  absl::Status Append(absl::string_view bytes);
  absl::Status Flush();

 private:
  OutputFile& file_;
  int64_t written_ = 0;
  std::string buffer_;
};

// Makes a file of `output` that holds `bytes`, or a copy of `from`. `on_piece` may stop that.
absl::Status WriteWholeFile(Output& output, const std::string& name, absl::string_view bytes);
absl::Status CopyFile(const File& from, Output& output, const std::string& name,
                      absl::FunctionRef<absl::Status()> on_piece);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FS_OUTPUT_H_
