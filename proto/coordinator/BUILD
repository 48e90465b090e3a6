load("//tools/build:proto.bzl", "sw_proto_library")

sw_proto_library(
    name = "wire",
    srcs = ["wire.proto"],
    visibility = [
        "//cc/coordinator:__pkg__",
        "//cc/remote:__pkg__",
        "//cc/server:__pkg__",
    ],
)

sw_proto_library(
    name = "cursors",
    srcs = ["cursors.proto"],
    visibility = ["//cc/coordinator:__pkg__"],
)
