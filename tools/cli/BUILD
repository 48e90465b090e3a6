# The `shardwise` tool, written on the C ABI alone. Each command registers itself with the frame.

cc_library(
    name = "main",
    visibility = ["//visibility:public"],
    deps = [
        "//tools/cli/checkpoint",
        "//tools/cli/cluster",
        "//tools/cli/frame",
        "//tools/cli/train",
    ],
)
