#include "cc/reshard/writers/whole_writers.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/formats/limits.h"
#include "cc/formats/npy.h"
#include "cc/formats/outline.h"
#include "cc/formats/safetensors.h"
#include "cc/formats/zip.h"
#include "cc/fs/path.h"

namespace shardwise {
namespace {

class WholeWriter : public FormatWriter {
 protected:
  WholeWriter(const ArrayList& arrays, const WriteOptions& options)
      : arrays_(arrays),
        options_(options),
        budget_(options.memory, arrays.MostShards()),
        progress_(options.progress, arrays.TotalBytes()) {}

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

  absl::Status StreamToFile(const NamedArray& array, OutputFile& file, int64_t offset) {
    return Stream(array, [&](absl::string_view bytes) {
      return file.Write(std::exchange(offset, offset + bytes.size()), bytes);
    });
  }

  // Runs `task` for each array's index.
  absl::Status ForEachArray(int threads, absl::FunctionRef<absl::Status(int64_t)> task) {
    return progress_.Run(static_cast<int64_t>(arrays_.size), threads, task);
  }

  const ArrayList& arrays() const { return arrays_; }
  const WriteOptions& options() const { return options_; }
  int threads() const { return budget_.threads; }
  Progress& progress() { return progress_; }

 private:
  const ArrayList arrays_;
  const WriteOptions& options_;
  const StreamBudget budget_;
  Progress progress_;
};

class NpyWriter final : public WholeWriter {
 public:
  NpyWriter(const ArrayList& arrays, const WriteOptions& options) : WholeWriter(arrays, options) {}

  absl::Status Plan() const {
    if (arrays().size == 1) return absl::OkStatus();
    return InvalidArgument("a .npy file holds one array, and there are ", arrays().size,
                           "; write a .npz or .safetensors file");
  }

  absl::Status Write(Output& output) override {
    const NamedArray array = arrays().at(0);
    const std::string header = FormatNpyHeader(array.spec);
    const auto start = static_cast<int64_t>(header.size());
    SW_ASSIGN_OR_RETURN(const auto file,
                        output.Create("", start + array.num_bytes(), File::Handle::kKeep));
    SW_RETURN_IF_ERROR(file->Write(0, header));
    SW_RETURN_IF_ERROR(
        ForEachArray(1, [&](int64_t /*only*/) { return StreamToFile(array, *file, start); }));
    return file->Finish();
  }
};

class NpzWriter final : public WholeWriter {
 public:
  NpzWriter(const ArrayList& arrays, const WriteOptions& options) : WholeWriter(arrays, options) {}

  absl::Status Plan() const {
    if (arrays().size > size_t{kMaxArchiveMembers}) {
      return InvalidArgument("a .npz holds at most ", kMaxArchiveMembers,
                             " arrays; write a folder");
    }
    for (size_t i = 0; i < arrays().size; ++i) {
      const NamedArray array = arrays().at(i);
      SW_RETURN_IF_ERROR(FormatJson(Value::String(array.name)).status());  // It must be UTF-8.
      if (IsSafeRelativePath(array.name + ".npy") && !absl::StrContains(array.name, '\\')) continue;
      return InvalidArgument(QuoteName(array.name), " cannot be in a .npz, since unpacking it ",
                             "could leave the folder; write a .safetensors file");
    }
    return absl::OkStatus();
  }

  absl::Status Write(Output& output) override {
    if (!output.site().streamed) {
      SW_ASSIGN_OR_RETURN(const auto file, File::Create(output.site().path));
      return WriteZip(file);
    }
    // MiniZip goes back to fill in each member's header.
    SW_ASSIGN_OR_RETURN(const auto scratch, File::Scratch());
    SW_RETURN_IF_ERROR(WriteZip(scratch));
    SW_RETURN_IF_ERROR(scratch->Measure());
    return CopyFile(*scratch, output, "", [&] { return progress().Advance(0); });
  }

 private:
  absl::Status WriteZip(std::shared_ptr<File> file) {
    SW_ASSIGN_OR_RETURN(const auto zip, ZipWriter::Create(std::move(file)));
    SW_RETURN_IF_ERROR(ForEachArray(1, [&](int64_t i) {
      const NamedArray array = arrays().at(i);
      SW_RETURN_IF_ERROR(zip->BeginMember(array.name + ".npy", options().compress));
      SW_RETURN_IF_ERROR(zip->Append(FormatNpyHeader(array.spec)));
      return Stream(array, [&](absl::string_view bytes) { return zip->Append(bytes); });
    }));
    return zip->Finish(options().outline.size() <= kLongestZipComment ? options().outline
                                                                      : kOmittedOutline);
  }
};

// One file, or a folder of them with an index.
class SafetensorsWriter final : public WholeWriter {
 public:
  SafetensorsWriter(const ArrayList& arrays, const WriteOptions& options, bool folder)
      : WholeWriter(arrays, options), folder_(folder) {}

  absl::Status Plan() {
    SW_RETURN_IF_ERROR(GroupIntoFiles());
    offsets_.resize(arrays().size);
    for (size_t file = 0; file < num_files(); ++file) {
      const auto place = [&](size_t entry, int64_t offset) {
        offsets_[firsts_[file] + entry] = offset;
        return absl::OkStatus();
      };
      SW_ASSIGN_OR_RETURN(plans_.emplace_back(), PlanSafetensors(ContentsOf(file), place));
    }
    // Would a reader refuse the index as too long?
    return FormatIndex([](absl::string_view /*text*/) { return absl::OkStatus(); });
  }

  std::vector<std::string> files() const override {
    std::vector<std::string> names;
    for (size_t file = 0; folder_ && file < num_files(); ++file) names.push_back(NameOf(file));
    if (names.size() > 1) names.push_back(options().weights_name.Index());
    return names;
  }

  absl::Status Write(Output& output) override {
    site_ = output.site();
    std::vector<std::unique_ptr<OutputFile>> files;
    for (size_t file = 0; file < num_files(); ++file) {
      SW_ASSIGN_OR_RETURN(files.emplace_back(),
                          output.Create(folder_ ? NameOf(file) : "", plans_[file].file_size,
                                        File::HandleFor(static_cast<int64_t>(num_files()))));
      SW_RETURN_IF_ERROR(
          StartSafetensors(files.back().get(), ContentsOf(file), plans_[file]).status());
    }
    std::vector<size_t> order(arrays().size);
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [&](size_t a, size_t b) {
      return std::tuple(FileOf(a), offsets_[a], a) < std::tuple(FileOf(b), offsets_[b], b);
    });
    SW_RETURN_IF_ERROR(ForEachArray(site_.streamed ? 1 : threads(), [&](int64_t turn) {
      const size_t i = order[turn];
      const size_t file = FileOf(i);
      return StreamToFile(arrays().at(i), *files[file], plans_[file].header_size + offsets_[i]);
    }));
    for (const auto& file : files) SW_RETURN_IF_ERROR(file->Finish());
    if (num_files() == 1) return absl::OkStatus();
    return WriteInPieces(output, options().weights_name.Index(),
                         [&](const TextSink& sink) { return FormatIndex(sink); });
  }

 private:
  size_t num_files() const { return firsts_.size() - 1; }
  size_t FileOf(size_t array) const {
    return std::upper_bound(firsts_.begin(), firsts_.end(), array) - firsts_.begin() - 1;
  }

  SafetensorsContents ContentsOf(size_t first, size_t end, Metadata metadata) const {
    const auto entry = [this, first](size_t index) -> SafetensorsEntry {
      NamedArray array = arrays().at(first + index);
      return {std::move(array.name), std::move(array.spec)};
    };
    return {end - first, entry, std::move(metadata)};
  }

  Metadata MetadataOf(size_t file) const {
    Metadata metadata = options().MetadataOfFile(static_cast<int64_t>(file));
    if (folder_) metadata.emplace("format", "pt");  // Some releases of transformers insist on it.
    return metadata;
  }

  SafetensorsContents ContentsOf(size_t file) const {
    return ContentsOf(firsts_[file], firsts_[file + 1], MetadataOf(file));
  }

  // Fills files in order of name. Only a file with a single tensor passes the size asked for.
  absl::Status GroupIntoFiles() {
    constexpr int64_t kOffsetDigits = 40;  // What an entry gains by coming late in a file.
    int64_t size = 0;
    const auto begin_file = [&](size_t first) {
      SW_ASSIGN_OR_RETURN(const SafetensorsPlan empty,
                          PlanSafetensors(ContentsOf(0, 0, MetadataOf(firsts_.size()))));
      firsts_.push_back(first);
      size = empty.file_size;
      return absl::OkStatus();
    };
    SW_RETURN_IF_ERROR(begin_file(0));
    for (size_t i = 0; folder_ && options().weights_name.can_have_index() && i < arrays().size;
         ++i) {
      SW_ASSIGN_OR_RETURN(const SafetensorsPlan alone, PlanSafetensors(ContentsOf(i, i + 1, {})));
      const int64_t added = alone.file_size + kOffsetDigits;
      if (i > firsts_.back() && size + added > options().max_file_size)
        SW_RETURN_IF_ERROR(begin_file(i));
      size += added;
    }
    firsts_.push_back(arrays().size);
    if (num_files() <= size_t{kMaxShardFiles}) return absl::OkStatus();
    return InvalidArgument("a folder has at most ", kMaxShardFiles,
                           " files; raise --max-file-size");
  }

  std::string NameOf(size_t file) const {
    if (num_files() == 1) return options().weights_name.File();
    return site_.Tagged(options().weights_name.File(static_cast<int64_t>(file) + 1,
                                                    static_cast<int64_t>(num_files())));
  }

  absl::Status FormatIndex(const TextSink& sink) const {
    if (num_files() == 1) return absl::OkStatus();
    JsonWriter json(sink, JsonWriter::Lines::kOnePerEntry);
    json.Add("metadata", Value::Dict({{"total_size", Value::Int(arrays().TotalBytes())}}));
    json.Open("weight_map");
    for (size_t i = 0; i < arrays().size; ++i)
      json.Add(arrays().at(i).name, Value::String(NameOf(FileOf(i))));
    json.Close();
    return json.Finish();
  }

  const bool folder_;
  OutputSite site_;
  std::vector<size_t> firsts_;          // Each file's first array, and then the end.
  std::vector<SafetensorsPlan> plans_;  // By file.
  std::vector<int64_t> offsets_;        // By array, from the end of its file's header.
};

template <typename Writer>
absl::StatusOr<std::unique_ptr<FormatWriter>> Planned(std::unique_ptr<Writer> writer) {
  SW_RETURN_IF_ERROR(writer->Plan());
  return std::unique_ptr<FormatWriter>(std::move(writer));
}

}  // namespace

absl::StatusOr<std::unique_ptr<FormatWriter>> MakeWholeWriter(Format format,
                                                              const ArrayList& arrays,
                                                              const WriteOptions& options) {
  if (format == Format::kNpy) return Planned(std::make_unique<NpyWriter>(arrays, options));
  if (format == Format::kNpz) return Planned(std::make_unique<NpzWriter>(arrays, options));
  return Planned(
      std::make_unique<SafetensorsWriter>(arrays, options, format == Format::kHuggingFace));
}

}  // namespace shardwise
