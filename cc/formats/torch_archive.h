// What torch.save writes: a zip archive of a pickle, and of the storages that its tensors view.

#ifndef SHARDWISE_CC_FORMATS_TORCH_ARCHIVE_H_
#define SHARDWISE_CC_FORMATS_TORCH_ARCHIVE_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/formats/array.h"
#include "cc/formats/pickle.h"
#include "cc/formats/zip.h"

namespace shardwise {

struct TorchContents {
  // The leaves, named and stored as a save would: a number is an array without axes, and a string
  // is its bytes. In no order, and two may have one name.
  std::vector<NamedArray> arrays;
  // By name, why each other leaf is not among them. It is none in the outline.
  std::map<std::string, absl::Status> unsupported;
  Value outline;  // None for a dict of tensors with text keys.
  bool has_checksums = false;
};

bool IsTorchArchive(const ZipArchive& archive);

// `name` stands for the pickle's root. Errors name the file. The classes that it knows are those of
// dense tensors and parameters, OrderedDict, Counter, torch.Size and bytes.
absl::StatusOr<TorchContents> ReadTorchArchive(std::shared_ptr<const ZipArchive> archive,
                                               const std::optional<std::string>& name = {});

// The dtype that a global such as torch.float32 stands for. INVALID_ARGUMENT if there is none.
absl::StatusOr<DType> TorchDType(Pickle::Node global);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_TORCH_ARCHIVE_H_
