#include "cc/reshard/verify.h"

#include <algorithm>
#include <cstring>

#include "cc/base/status.h"

namespace shardwise {
namespace {

// What `array` of `checkpoint` is to be compared with. A lone .npy's name is only its file's.
const NamedArray* Counterpart(const NamedArray& array, const Checkpoint& checkpoint,
                              const Checkpoint& other) {
  const bool lone = checkpoint.arrays.size() == 1 && other.arrays.size() == 1 &&
                    (checkpoint.format == Format::kNpy || other.format == Format::kNpy);
  return lone ? other.arrays.data() : other.Find(array.name);
}

Shape IndexOf(const Region& chunk, int64_t element) {
  Shape index = chunk.offset;
  for (size_t axis = index.size(); axis-- > 0; element /= chunk.extents[axis]) {
    index[axis] += element % chunk.extents[axis];
  }
  return index;
}

// Says how the two differ, or nothing. Both are read to the end, so that damage, which is an error,
// is never taken for a difference.
absl::StatusOr<std::string> Compare(const NamedArray& array, const NamedArray* other,
                                    int64_t chunk_bytes, Progress& progress) {
  SW_ASSIGN_OR_RETURN(const SourcePtr source, array.Join(Copies::kCompare));
  SourcePtr other_source;
  std::unique_ptr<ArrayReader> other_reader;
  if (other != nullptr) {
    SW_ASSIGN_OR_RETURN(other_source, other->Join(Copies::kCompare));
    SW_ASSIGN_OR_RETURN(other_reader, other_source->NewReader());
  }
  ScratchBuffer buffer;
  std::string difference;
  const auto compare = [&](const Region& chunk, const char* data) {
    if (other_reader == nullptr) return absl::OkStatus();
    const int64_t size = chunk.size() * source->element_size();
    char* other_data = buffer.Reserve(size);
    SW_RETURN_IF_ERROR(other_reader->Read(chunk, other_data));
    if (difference.empty() && std::memcmp(data, other_data, size) != 0) {
      const int64_t byte = std::mismatch(data, data + size, other_data).first - data;
      difference = absl::StrCat(QuoteName(array.name), " differs at ",
                                ShapeToString(IndexOf(chunk, byte / source->element_size())));
    }
    return absl::OkStatus();
  };
  SW_RETURN_IF_ERROR(
      ReadChunks(*source, Region::All(source->shape()), chunk_bytes, progress, compare));
  if (other_reader != nullptr) SW_RETURN_IF_ERROR(other_reader->Finish());
  return difference;
}

std::vector<std::string> CompareContents(const Checkpoint& checkpoint, const Checkpoint& against) {
  std::vector<std::string> differences;
  for (const NamedArray& array : checkpoint.arrays) {
    const NamedArray* other = Counterpart(array, checkpoint, against);
    if (other == nullptr) {
      differences.push_back(absl::StrCat(QuoteName(array.name), " is only in ", checkpoint.path));
    } else if (other->spec != array.spec) {
      differences.push_back(absl::StrCat(QuoteName(array.name), " is ", array.spec.ToString(),
                                         " against ", other->spec.ToString()));
    }
  }
  for (const NamedArray& array : against.arrays) {
    if (Counterpart(array, against, checkpoint) != nullptr) continue;
    differences.push_back(absl::StrCat(QuoteName(array.name), " is only in ", against.path));
  }
  return differences;
}

}  // namespace

absl::StatusOr<Value> VerifyCheckpoint(const Checkpoint& checkpoint, const Checkpoint* against,
                                       const ProgressCallback& progress) {
  std::vector<std::string> differences;
  if (against != nullptr) differences = CompareContents(checkpoint, *against);
  if (differences.empty()) {
    const StreamBudget budget(kDefaultStreamMemory, ArrayList::Of(checkpoint.arrays).MostShards());
    Progress meter(progress, checkpoint.num_bytes());
    differences.resize(checkpoint.arrays.size());
    SW_RETURN_IF_ERROR(
        meter.Run(static_cast<int64_t>(differences.size()), budget.threads, [&](int64_t i) {
          const NamedArray& array = checkpoint.arrays[i];
          const NamedArray* other =
              against != nullptr ? Counterpart(array, checkpoint, *against) : nullptr;
          SW_ASSIGN_OR_RETURN(differences[i], Compare(array, other, budget.chunk_bytes, meter));
          return absl::OkStatus();
        }));
    differences.erase(std::remove(differences.begin(), differences.end(), ""), differences.end());
  }
  if (against == nullptr || differences.empty()) {
    return Value::Dict({{"tensors", Value::Int(static_cast<int64_t>(checkpoint.arrays.size()))},
                        {"bytes", Value::Int(checkpoint.num_bytes())},
                        {"checksummed", Value::Bool(checkpoint.has_checksums)}});
  }
  return Error(absl::StatusCode::kDataLoss, checkpoint.path, " and ", against->path,
               " are not the same: ", ListSome(differences));
}

}  // namespace shardwise
