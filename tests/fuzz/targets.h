// The fuzz targets: one for each parser.
//
// A target gives the parser's verdict on its input: OK, or the refusal. It aborts if a law is
// broken. An input that asks for much time or memory, as a user may, is passed over as CANCELLED.

#ifndef SHARDWISE_TESTS_FUZZ_TARGETS_H_
#define SHARDWISE_TESTS_FUZZ_TARGETS_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace shardwise::fuzz {

absl::Status FuzzDataset(absl::string_view input);
absl::Status FuzzJob(absl::string_view input);
absl::Status FuzzLayout(absl::string_view input);
absl::Status FuzzManifest(absl::string_view input);
absl::Status FuzzNpy(absl::string_view input);
absl::Status FuzzRules(absl::string_view input);
absl::Status FuzzSafetensors(absl::string_view input);
absl::Status FuzzText(absl::string_view input);
absl::Status FuzzTorch(absl::string_view input);
absl::Status FuzzWire(absl::string_view input);

struct Target {
  const char* name;  // Also that of its folder in corpus/.
  absl::Status (*run)(absl::string_view input);
};

inline constexpr Target kTargets[] = {
    {"dataset", FuzzDataset},
    {"job", FuzzJob},
    {"layout", FuzzLayout},
    {"manifest", FuzzManifest},
    {"npy", FuzzNpy},
    {"rules", FuzzRules},
    {"safetensors", FuzzSafetensors},
    {"text", FuzzText},
    {"torch", FuzzTorch},
    {"wire", FuzzWire},
};

}  // namespace shardwise::fuzz

#endif  // SHARDWISE_TESTS_FUZZ_TARGETS_H_
