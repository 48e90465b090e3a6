# Floor 9: clusters of real processes, started here or by a launcher.

cc_library(
    name = "cluster",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//c_api:__subpackages__",
        "//cc/status:__pkg__",
        "//tests/fuzz:__pkg__",
        "//tools/benchmarks:__subpackages__",
    ],
    deps = [
        "//cc/base",
        "//cc/rpc:cluster",
        "//cc/rpc/grpc",
        "@abseil//absl/time",
        "@json",
    ],
)
