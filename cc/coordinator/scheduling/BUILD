# Takes a function from the queue to a worker, and to its commit or its retry.

cc_library(
    name = "scheduling",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//cc/coordinator:__pkg__"],
    deps = [
        "//cc/coordinator/commits",
        "//cc/coordinator/common",
        "//cc/coordinator/iterators",
        "//cc/coordinator/membership",
    ],
)

cc_test(
    name = "scheduling_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":scheduling",
        "//cc/coordinator/commits:testing",
    ],
)
