load("//tools/build:proto.bzl", "sw_proto_library")

sw_proto_library(
    name = "pjrt",
    srcs = ["pjrt.proto"],
    visibility = ["//cc/device/pjrt:__pkg__"],
)
