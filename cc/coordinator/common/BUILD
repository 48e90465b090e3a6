# What all the parts of a coordinator use.

cc_library(
    name = "common",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//cc/coordinator:__subpackages__"],
    deps = [
        "//cc/base",
        "//cc/optim",
        "@abseil//absl/time",
        "@json",
    ],
)
