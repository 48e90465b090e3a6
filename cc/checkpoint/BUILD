# Floor 7: saves and restores a program's tensors, variables and iterators.

cc_library(
    name = "checkpoint",
    srcs = [
        "leaves.cc",
        "leaves.h",
        "left_behind.cc",
        "left_behind.h",
        "load_state.cc",
        "restore.cc",
        "save.cc",
        "state_outline.cc",
        "state_outline.h",
    ],
    hdrs = ["checkpoint.h"],
    visibility = [
        "//c_api:__subpackages__",
        "//cc/coordinator:__subpackages__",
        "//cc/server:__subpackages__",
        "//tests/fuzz:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//cc/base",
        "//cc/collective:group",
        "//cc/collective:mesh_group",
        "//cc/context",
        "//cc/dtensor",
        "//cc/formats:npy",
        "//cc/formats:outline",
        "//cc/formats:saveable",
        "//cc/fs:file",
        "//cc/kernels/copy",
        "//cc/reshard:reader",
        "//cc/reshard:writer",
        "//cc/values:distributed_variable",
        "//cc/values:scopes",
        "//cc/values:sharded_variable",
        "//cc/values:variable",
    ],
)

cc_test(
    name = "checkpoint_test",
    size = "small",
    srcs = ["checkpoint_test.cc"],
    deps = [
        ":checkpoint",
        "//cc/collective:thread_group",
        "//cc/formats:testing",
        "//cc/reshard:verify",
    ],
)
