# Payloads between two processes of one machine, in memory that both map.

cc_library(
    name = "shared",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//cc/rpc:__subpackages__"],
    deps = [
        "//cc/base",
        "//cc/base:fork",
        "//cc/kernels/copy",
    ],
)

cc_test(
    name = "shared_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":shared",
        "//cc/base:testing",
    ],
)
