# Floor 8: saves and restores a program's tensors, variables, tables and iterators.

cc_library(
    name = "checkpoint",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//c_api:__subpackages__",
        "//cc/coordinator:__subpackages__",
        "//cc/remote:__subpackages__",
        "//cc/server:__subpackages__",
        "//tests/fuzz:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//cc/base",
        "//cc/base:fork",
        "//cc/collective:group",
        "//cc/collective:mesh_group",
        "//cc/context",
        "//cc/dtensor",
        "//cc/formats:job_folder",
        "//cc/formats:npy",
        "//cc/formats:outline",
        "//cc/formats:saveable",
        "//cc/fs:file",
        "//cc/kernels/copy",
        "//cc/reshard:reader",
        "//cc/reshard:writer",
        "//cc/table",
        "//cc/values:distributed_variable",
        "//cc/values:scopes",
        "//cc/values:sharded_variable",
        "//cc/values:variable",
        "@abseil//absl/time",
    ],
)

cc_test(
    name = "checkpoint_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":checkpoint",
        "//cc/collective:thread_group",
        "//cc/formats:testing",
        "//cc/fs:testing",
        "//cc/reshard",
        "//cc/reshard:verify",
    ],
)
