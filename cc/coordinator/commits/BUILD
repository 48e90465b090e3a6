# The one order of commits, the catalog of shards, and the coordinator's own reads and writes.

cc_library(
    name = "commits",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["testing.h"],
    ),
    visibility = ["//cc/coordinator:__subpackages__"],
    deps = [
        "//cc/coordinator/common",
        "//cc/coordinator/iterators",
        "//cc/coordinator/membership",
    ],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    visibility = ["//cc/coordinator:__subpackages__"],
    deps = [
        ":commits",
        "//cc/coordinator/membership:testing",
    ],
)

cc_test(
    name = "commits_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [":testing"],
)
