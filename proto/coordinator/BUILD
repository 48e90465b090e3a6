load("//tools/build:proto.bzl", "sw_proto_library")

sw_proto_library(
    name = "wire",
    srcs = ["wire.proto"],
    visibility = [
        "//cc/coordinator:__subpackages__",
        "//cc/remote:__subpackages__",
        "//cc/server:__subpackages__",
        "//tests/simulation:__pkg__",
    ],
)

sw_proto_library(
    name = "cursors",
    srcs = ["cursors.proto"],
    visibility = ["//cc/coordinator:__subpackages__"],
)

sw_proto_library(
    name = "transfer",
    srcs = ["transfer.proto"],
    visibility = [
        "//cc/coordinator:__subpackages__",
        "//cc/remote:__subpackages__",
        "//cc/server:__subpackages__",
    ],
)
