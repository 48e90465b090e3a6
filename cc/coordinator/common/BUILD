# What all the parts of a coordinator use.

cc_library(
    name = "common",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//cc/coordinator:__subpackages__"],
    deps = [
        "//cc/base",
        "//cc/optim",
        "@abseil//absl/time",
        "@json",
    ],
)

cc_test(
    name = "common_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":common",
        "//cc/base:testing",
    ],
)
