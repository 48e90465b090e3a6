# Floor 10: workers and parameter servers.

cc_library(
    name = "server",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["*_test.cc"],
    ),
    hdrs = [
        "server.h",
        "task.h",
    ],
    visibility = [
        "//c_api:__subpackages__",
        "//tests/fuzz:__pkg__",
        "//tests/simulation:__pkg__",
    ],
    deps = [
        "//cc/base",
        "//cc/base:fork",
        "//cc/context",
        "//cc/data",
        "//cc/device:host",
        "//cc/kernels/copy",
        "//cc/remote",
        "//cc/rpc:clock",
        "//cc/rpc:cluster",
        "//cc/rpc:waiters",
        "//cc/values:variable",
        "//proto/coordinator:wire",
        "@abseil//absl/container:flat_hash_map",
        "@abseil//absl/container:flat_hash_set",
    ],
)
