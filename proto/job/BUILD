load("//tools/build:proto.bzl", "sw_proto_library")

sw_proto_library(
    name = "job",
    srcs = ["job.proto"],
    visibility = ["//cc/fs:users"],
)
