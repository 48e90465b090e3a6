#include "cc/reshard/writers/whole_writers.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/formats/limits.h"
#include "cc/formats/npy.h"
#include "cc/formats/safetensors.h"
#include "cc/formats/zip.h"
#include "cc/fs/path.h"
#include "cc/reshard/readers/folder_reader.h"

namespace shardwise {
namespace {

class WholeWriter : public FormatWriter {
 protected:
  WholeWriter(absl::Span<const NamedArray> arrays, const WriteOptions& options)
      : arrays_(arrays),
        options_(options),
        budget_(options.memory, MostShards(arrays)),
        progress_(options.progress, TotalBytes(arrays)) {}

  // Passes an array's elements to `append`, in C order.
  absl::Status Stream(const NamedArray& array,
                      absl::FunctionRef<absl::Status(absl::string_view)> append) {
    SW_ASSIGN_OR_RETURN(const SourcePtr source, array.Join());
    return ReadChunks(
        *source, Region::All(source->shape()), budget_.chunk_bytes, progress_,
        [&](const Region& chunk, const char* data) {
          return append(absl::string_view(data, chunk.size() * source->element_size()));
        });
  }

  absl::Status StreamToFile(const NamedArray& array, const std::string& path, int64_t offset) {
    SW_ASSIGN_OR_RETURN(const auto file, File::OpenForWriting(path));
    return Stream(array, [&](absl::string_view bytes) {
      return file->Write(std::exchange(offset, offset + bytes.size()), bytes);
    });
  }

  // Runs `task` for each array's index.
  absl::Status ForEachArray(int threads, absl::FunctionRef<absl::Status(int64_t)> task) {
    return progress_.Run(static_cast<int64_t>(arrays_.size()), threads, task);
  }

  absl::Span<const NamedArray> arrays() const { return arrays_; }
  const WriteOptions& options() const { return options_; }
  int threads() const { return budget_.threads; }

 private:
  const absl::Span<const NamedArray> arrays_;
  const WriteOptions& options_;
  const StreamBudget budget_;
  Progress progress_;
};

class NpyWriter final : public WholeWriter {
 public:
  NpyWriter(absl::Span<const NamedArray> arrays, const WriteOptions& options)
      : WholeWriter(arrays, options) {}

  absl::Status Plan() const {
    if (arrays().size() == 1) return absl::OkStatus();
    return InvalidArgument("a .npy file holds one array, and there are ", arrays().size(),
                           "; write a .npz or .safetensors file");
  }

  absl::Status Write(const std::string& path) override {
    const std::string header = FormatNpyHeader(arrays()[0].spec);
    SW_RETURN_IF_ERROR(WriteWholeFile(path, header));
    return ForEachArray(1, [&](int64_t i) {
      return StreamToFile(arrays()[i], path, static_cast<int64_t>(header.size()));
    });
  }
};

class NpzWriter final : public WholeWriter {
 public:
  NpzWriter(absl::Span<const NamedArray> arrays, const WriteOptions& options)
      : WholeWriter(arrays, options) {}

  absl::Status Plan() const {
    if (arrays().size() > size_t{kMaxArchiveMembers}) {
      return InvalidArgument("a .npz holds at most ", kMaxArchiveMembers,
                             " arrays; write a folder");
    }
    for (const NamedArray& array : arrays()) {
      SW_RETURN_IF_ERROR(FormatJson(Value::String(array.name)).status());  // It must be UTF-8.
      if (IsSafeRelativePath(array.name + ".npy") && !absl::StrContains(array.name, '\\')) continue;
      return InvalidArgument(QuoteName(array.name), " cannot be in a .npz, since unpacking it ",
                             "could leave the folder; write a .safetensors file");
    }
    return absl::OkStatus();
  }

  absl::Status Write(const std::string& path) override {
    SW_ASSIGN_OR_RETURN(auto file, File::Create(path));
    SW_ASSIGN_OR_RETURN(const auto zip, ZipWriter::Create(std::move(file)));
    SW_RETURN_IF_ERROR(ForEachArray(1, [&](int64_t i) {
      const NamedArray& array = arrays()[i];
      SW_RETURN_IF_ERROR(zip->BeginMember(array.name + ".npy", options().compress));
      SW_RETURN_IF_ERROR(zip->Append(FormatNpyHeader(array.spec)));
      return Stream(array, [&](absl::string_view bytes) { return zip->Append(bytes); });
    }));
    return zip->Finish();
  }
};

// One file, or a folder of them with an index.
class SafetensorsWriter final : public WholeWriter {
 public:
  SafetensorsWriter(absl::Span<const NamedArray> arrays, const WriteOptions& options, bool folder)
      : WholeWriter(arrays, options), folder_(folder) {}

  absl::Status Plan() {
    Metadata metadata = options().metadata;
    if (folder_) metadata.emplace("format", "pt");  // Some releases of transformers insist on it.
    SW_ASSIGN_OR_RETURN(auto groups, GroupIntoFiles(metadata));
    for (std::vector<SafetensorsEntry>& entries : groups) {
      for (size_t entry = 0; entry < entries.size(); ++entry) {
        places_.emplace_back(headers_.size(), entry);
      }
      SW_ASSIGN_OR_RETURN(headers_.emplace_back(), PlanSafetensors(std::move(entries), metadata));
    }
    return absl::OkStatus();
  }

  std::vector<std::string> files() const override {
    std::vector<std::string> names;
    for (size_t file = 0; folder_ && file < headers_.size(); ++file) names.push_back(NameOf(file));
    if (names.size() > 1) names.emplace_back(kIndexName);
    return names;
  }

  absl::Status Write(const std::string& path) override {
    const auto path_of = [&](size_t file) { return folder_ ? JoinPath(path, NameOf(file)) : path; };
    if (folder_) SW_RETURN_IF_ERROR(MakeFolders(path));
    for (size_t file = 0; file < headers_.size(); ++file) {
      SW_RETURN_IF_ERROR(CreateSafetensors(path_of(file), headers_[file]));
    }
    SW_RETURN_IF_ERROR(ForEachArray(threads(), [&](int64_t i) {
      const auto [file, entry] = places_[i];
      return StreamToFile(arrays()[i], path_of(file), headers_[file].entries[entry].start);
    }));
    return headers_.size() > 1 ? WriteIndex(JoinPath(path, kIndexName)) : absl::OkStatus();
  }

 private:
  // Fills files in order of name. Only a file with a single tensor passes the size asked for.
  absl::StatusOr<std::vector<std::vector<SafetensorsEntry>>> GroupIntoFiles(
      const Metadata& metadata) const {
    constexpr int64_t kOffsetDigits = 40;  // What an entry gains by coming late in a file.
    SW_ASSIGN_OR_RETURN(const SafetensorsHeader empty, PlanSafetensors({}, metadata));
    std::vector<std::vector<SafetensorsEntry>> groups(1);
    int64_t size = empty.file_size;
    for (const NamedArray& array : arrays()) {
      const SafetensorsEntry entry = {array.name, array.spec};
      SW_ASSIGN_OR_RETURN(const SafetensorsHeader alone, PlanSafetensors({entry}, {}));
      const int64_t added = alone.file_size + kOffsetDigits;
      if (folder_ && !groups.back().empty() && size + added > options().max_file_size) {
        groups.emplace_back();
        size = empty.file_size;
      }
      groups.back().push_back(entry);
      size += added;
    }
    return groups;
  }

  std::string NameOf(size_t file) const {
    if (headers_.size() == 1) return std::string(kModelName);
    return SeriesFileName("model-", static_cast<int64_t>(file) + 1,
                          static_cast<int64_t>(headers_.size()));
  }

  absl::Status WriteIndex(const std::string& path) const {
    std::vector<std::pair<std::string, Value>> map;
    map.reserve(places_.size());
    for (size_t i = 0; i < places_.size(); ++i) {
      map.emplace_back(arrays()[i].name, Value::String(NameOf(places_[i].first)));
    }
    const Value metadata = Value::Dict({{"total_size", Value::Int(TotalBytes(arrays()))}});
    SW_ASSIGN_OR_RETURN(
        const std::string text,
        FormatJson(Value::Dict({{"metadata", metadata}, {"weight_map", Value::Dict(map)}}), 2));
    return WriteWholeFile(path, text + "\n");
  }

  const bool folder_;
  std::vector<SafetensorsHeader> headers_;
  std::vector<std::pair<size_t, size_t>> places_;  // By array, its file and its entry there.
};

template <typename Writer>
absl::StatusOr<std::unique_ptr<FormatWriter>> Planned(std::unique_ptr<Writer> writer) {
  SW_RETURN_IF_ERROR(writer->Plan());
  return std::unique_ptr<FormatWriter>(std::move(writer));
}

}  // namespace

absl::StatusOr<std::unique_ptr<FormatWriter>> MakeWholeWriter(Format format,
                                                              absl::Span<const NamedArray> arrays,
                                                              const WriteOptions& options) {
  if (format == Format::kNpy) return Planned(std::make_unique<NpyWriter>(arrays, options));
  if (format == Format::kNpz) return Planned(std::make_unique<NpzWriter>(arrays, options));
  return Planned(
      std::make_unique<SafetensorsWriter>(arrays, options, format == Format::kHuggingFace));
}

}  // namespace shardwise
