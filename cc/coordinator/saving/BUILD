# The state of a save or a restore.

cc_library(
    name = "saving",
    srcs = ["checkpointer.cc"],
    hdrs = ["checkpointer.h"],
    visibility = ["//cc/coordinator:__pkg__"],
    deps = [
        "//cc/coordinator/commits",
        "//cc/coordinator/common",
        "//cc/rpc:clock",
    ],
)

cc_test(
    name = "saving_test",
    size = "small",
    srcs = ["checkpointer_test.cc"],
    deps = [
        ":saving",
        "//cc/coordinator/commits:testing",
    ],
)
