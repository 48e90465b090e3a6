load("//tools/build:proto.bzl", "sw_proto_library")

sw_proto_library(
    name = "layout",
    srcs = ["layout.proto"],
    visibility = ["//cc/layout:__pkg__"],
)
