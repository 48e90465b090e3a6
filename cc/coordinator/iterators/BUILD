# The positions of per-worker iterators, and the lending of their elements.

cc_library(
    name = "iterators",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//cc/coordinator:__subpackages__",
        "//cc/status:__pkg__",
    ],
    deps = [
        "//cc/coordinator/common",
        "//cc/coordinator/membership",
        "//cc/data",
        "//proto/coordinator:cursors",
        "//proto/job",
    ],
)

cc_test(
    name = "iterators_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":iterators",
        "//cc/coordinator/membership:testing",
    ],
)
