load("//tools/build:proto.bzl", "sw_proto_library")

sw_proto_library(
    name = "dataset_proto",
    srcs = ["dataset.proto"],
    visibility = [
        "//cc/data:__pkg__",
        "//tests/fuzz:__pkg__",
    ],
)
