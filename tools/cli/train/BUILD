# `shardwise train`, the reference client of the C ABI.

genrule(
    name = "digits",
    srcs = ["digits.npz"],
    outs = ["digits.cc"],
    cmd = """{
      echo '#include "tools/cli/train/digits.h"'
      echo 'const unsigned char shardwise::cli::kDigits[] = {'
      od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g'
      echo '};'
      echo 'const size_t shardwise::cli::kDigitsSize = sizeof kDigits;'
    } > $@""",
)

cc_library(
    name = "train",
    srcs = glob([
        "*.cc",
        "*.h",
    ]) + [":digits"],
    copts = ["-O3"],  # Vectorizes the loops of softmax.cc.
    visibility = ["//tools/cli:__pkg__"],
    deps = ["//tools/cli/frame"],
    alwayslink = True,
)
