#ifndef SHARDWISE_CC_FORMATS_SAVEABLE_H_
#define SHARDWISE_CC_FORMATS_SAVEABLE_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardwise {

// Something whose state is a few opaque bytes, such as an iterator's position. An `Object` that
// also derives from this can be a leaf of the nest given to `Save` and `Restore`.
//
// The bytes outlive the program, so they should carry a version.
class Saveable {
 public:
  virtual ~Saveable() = default;

  virtual absl::StatusOr<std::string> SaveState() const = 0;

  // Says whether `RestoreState` would accept `state`, and changes nothing. `Restore` asks every
  // leaf before it changes any.
  virtual absl::Status CheckState(absl::string_view state) const = 0;

  virtual absl::Status RestoreState(absl::string_view state) = 0;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_SAVEABLE_H_
