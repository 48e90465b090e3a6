#include "cc/reshard/readers/dcp_reader.h"

#include <map>
#include <set>
#include <utility>

#include "cc/base/status.h"
#include "cc/formats/limits.h"
#include "cc/formats/torch_archive.h"
#include "cc/fs/path.h"
#include "cc/reshard/readers/single_file.h"

namespace shardwise {
namespace {

using Node = Pickle::Node;

constexpr absl::string_view kMetadataClass = "torch.distributed.checkpoint.metadata.Metadata";
constexpr absl::string_view kBytesClass =
    "torch.distributed.checkpoint.metadata.BytesStorageMetadata";

absl::StatusOr<TorchContents> ReadItem(const std::shared_ptr<File>& item,
                                       const std::optional<std::string>& name) {
  SW_ASSIGN_OR_RETURN(const auto archive, ZipArchive::Open(item));
  return ReadTorchArchive(archive, name);
}

// A box, whose own archive is opened only when it is read.
class BoxSource final : public ArraySource {
 public:
  BoxSource(TensorSpec spec, std::shared_ptr<File> item)
      : ArraySource(std::move(spec), item->path()), item_(std::move(item)) {}

  absl::StatusOr<std::unique_ptr<ArrayReader>> NewReader() const override {
    SW_ASSIGN_OR_RETURN(const TorchContents contents, ReadItem(item_, std::nullopt));
    if (contents.arrays.size() != 1 || contents.arrays[0].spec != spec()) {
      return Damaged(origin(), "it is not the ", spec().ToString(), " that ", kDcpMetadataName,
                     " describes");
    }
    return NewOwningReader(contents.arrays[0].shard(0));
  }

 private:
  const std::shared_ptr<File> item_;
};

class DcpReader {
 public:
  DcpReader(const OpenOptions& options, Checkpoint& folder)
      : options_(options), folder_(folder), path_(JoinPath(folder.path, kDcpMetadataName)) {}

  absl::Status Read() {
    SW_ASSIGN_OR_RETURN(const auto file, File::Open(path_));
    SW_ASSIGN_OR_RETURN(const auto pickle, Pickle::Read(BytesInFile(file, 0), file->size()));
    const Node tensors = pickle->root().state().Find("state_dict_metadata");
    if (pickle->root().callee() != kMetadataClass || tensors.kind() != Pickle::Kind::kDict) {
      return Damaged(path_, "not the metadata of torch.distributed.checkpoint");
    }
    SW_RETURN_IF_ERROR(ListItems(pickle->root().state().Find("storage_data")));
    for (size_t i = 0; i < tensors.size(); i += 2) {
      const std::string name(tensors[i].text());
      const Node info = tensors[i + 1];
      SW_RETURN_IF_ERROR(info.callee() == kBytesClass ? AddObject(name)
                                                      : AddTensor(name, info.state()));
    }
    folder_.files = {kDcpMetadataName};
    for (const auto& [name, opened] : files_) folder_.files.push_back(name);
    if (const std::string* twice = SortByName(folder_.arrays)) return TwoLeaves(path_, *twice);
    return absl::OkStatus();
  }

 private:
  using Key = std::pair<absl::string_view, Shape>;  // A name, and the offset of a box.

  absl::Status ListItems(Node places) {
    std::set<absl::string_view> names;
    for (size_t i = 0; i < places.size(); i += 2) {
      const Node index = places[i].state();
      places_.emplace(
          Key(index.Find("fqn").text(), index.Find("offset").AsCounts().value_or(Shape())),
          places[i + 1].state());
      names.insert(places[i + 1].state().Find("relative_path").text());
    }
    handle_ = File::HandleFor(static_cast<int64_t>(names.size()));
    return CheckFileCount(folder_.path, names.size());
  }

  // Each is taken once, so a pickle cannot make more of them than it lists.
  absl::StatusOr<std::shared_ptr<File>> TakeItem(const Key& key) {
    const auto found = places_.extract(key);
    if (!found) return Damaged(path_, "it does not say where ", QuoteName(key.first), " is");
    const Node place = found.mapped();
    const std::string name(place.Find("relative_path").text());
    const int64_t start = place.Find("offset").AsInt().value_or(-1);
    const int64_t size = place.Find("length").AsInt().value_or(-1);
    if (!IsSafeRelativePath(name) || start < 0 || size < 0) {
      return Damaged(path_, QuoteName(key.first), " is not in a file inside the folder");
    }
    if (const Node transforms = place.Find("transform_descriptors"); transforms.size() > 0) {
      return Error(absl::StatusCode::kUnimplemented, path_, ": its files were written through ",
                   QuoteName(transforms[0].text()), "; save it without extensions");
    }
    std::shared_ptr<File>& file = files_[name];
    if (file == nullptr) {
      SW_ASSIGN_OR_RETURN(file, File::Open(JoinPath(folder_.path, name), handle_));
    }
    return File::Slice(file, start, size);
  }

  // Anything but a tensor, such as a step's number or an optimizer's settings.
  absl::Status AddObject(const std::string& name) {
    SW_ASSIGN_OR_RETURN(const auto item, TakeItem({name, {}}));
    SW_ASSIGN_OR_RETURN(TorchContents contents, ReadItem(item, name));
    for (NamedArray& array : contents.arrays) folder_.arrays.push_back(std::move(array));
    for (const auto& [leaf, why] : contents.unsupported) {
      SW_RETURN_IF_ERROR(LeaveOut(leaf, why, options_, folder_));
    }
    return absl::OkStatus();
  }

  absl::Status AddTensor(const std::string& name, Node info) {
    const auto damaged = [&](absl::string_view problem) {
      return Damaged(path_, "the boxes of ", QuoteName(name), " are not valid: ", problem);
    };
    // Older releases pickle the properties as a dict.
    const Node properties = info.Find("properties").state();
    const absl::StatusOr<DType> dtype = TorchDType(
        properties.kind() == Pickle::Kind::kDict ? properties.Find("dtype") : properties[0]);
    if (!dtype.ok()) {
      return LeaveOut(name, Annotate(dtype.status(), absl::StrCat(path_, ": ", QuoteName(name))),
                      options_, folder_);
    }
    const std::optional<Shape> shape = info.Find("size").AsCounts();
    const Node boxes = info.Find("chunks");
    if (!shape || boxes.size() == 0) return damaged("it has none, or no shape");
    std::vector<Shape> offsets;
    std::vector<SourcePtr> sources;
    for (size_t i = 0; i < boxes.size(); ++i) {
      const std::optional<Shape> offset = boxes[i].state().Find("offsets").AsCounts();
      const std::optional<Shape> extents = boxes[i].state().Find("sizes").AsCounts();
      if (!offset || !extents || offset->size() != shape->size() ||
          extents->size() != shape->size() || !CheckedByteSize(*extents, DTypeSize(*dtype)).ok()) {
        return damaged("one lacks its offsets or sizes");
      }
      if (NumElements(*extents) == 0) continue;  // Several may then have one offset.
      SW_ASSIGN_OR_RETURN(auto item, TakeItem({name, *offset}));
      offsets.push_back(*offset);
      sources.push_back(std::make_shared<BoxSource>(TensorSpec{*dtype, *extents}, std::move(item)));
    }
    if (sources.empty()) {
      offsets.emplace_back(shape->size(), 0);
      if (CheckedByteSize(*shape).value_or(1) != 0) return damaged("all are empty");
      sources.push_back(
          SourceOfBytes({*dtype, *shape}, BytesInFile(File::FromMemory(path_, ""), 0)));
    }
    absl::StatusOr<SourcePtr> whole =
        JoinBoxes(name, {*dtype, *shape}, offsets, std::move(sources));
    if (!whole.ok()) return damaged(whole.status().message());
    folder_.arrays.push_back(NamedArray::Of(name, *std::move(whole)));
    return absl::OkStatus();
  }

  const OpenOptions& options_;
  Checkpoint& folder_;
  const std::string path_;
  std::map<Key, Node> places_;
  File::Handle handle_ = File::Handle::kKeep;
  std::map<std::string, std::shared_ptr<File>> files_;
};

}  // namespace

absl::Status ReadDcpFolder(const OpenOptions& options, Checkpoint& folder) {
  if (options.ranks) {
    return InvalidArgument(folder.path,
                           " has metadata that gives its layout; leave out --from-mesh");
  }
  folder.format = Format::kPyTorch;
  folder.has_checksums = true;
  return DcpReader(options, folder).Read();
}

}  // namespace shardwise
