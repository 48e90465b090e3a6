load("//tools/build:proto.bzl", "sw_proto_library")

sw_proto_library(
    name = "round",
    srcs = ["round.proto"],
    visibility = ["//cc/collective:__pkg__"],
)
