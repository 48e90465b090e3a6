# Floor 9: what a coordinator and its servers share: the codec, links, and storage on a server.

cc_library(
    name = "remote",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "*_test.cc",
            "transfer.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["transfer.h"],
    ),
    visibility = [
        "//cc/coordinator:__subpackages__",
        "//cc/server:__subpackages__",
        "//tests/fuzz:__pkg__",
        "//tests/simulation:__pkg__",
    ],
    deps = [
        "//cc/base",
        "//cc/base:arena_message",
        "//cc/columns",
        "//cc/context",
        "//cc/data",
        "//cc/device:storage",
        "//cc/kernels/copy",
        "//cc/kernels/update:cast",
        "//cc/kernels/update:pool",
        "//cc/layout:wire",
        "//cc/rpc:transport",
        "//cc/table",
        "//cc/values:initializer",
        "//cc/values:sharded_variable",
        "//cc/values:variable",
        "//proto/coordinator:wire",
        "@abseil//absl/time",
    ],
)

cc_library(
    name = "transfer",
    srcs = ["transfer.cc"],
    hdrs = ["transfer.h"],
    visibility = [
        "//cc/coordinator:__subpackages__",
        "//cc/server:__subpackages__",
    ],
    deps = [
        ":remote",
        "//cc/base",
        "//cc/checkpoint",
        "//proto/coordinator:transfer",
    ],
)

cc_test(
    name = "remote_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":remote",
        "//cc/base:testing",
    ],
)
