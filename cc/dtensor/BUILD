# Floor 5: distributed tensors.

package(default_visibility = [":users"])

package_group(
    name = "users",
    packages = [
        "//c_api/...",
        "//cc/checkpoint/...",
        "//cc/coordinator/...",
        "//cc/remote/...",
        "//cc/tpu/...",
        "//cc/values/...",
        "//tools/...",
    ],
)

cc_library(
    name = "dtensor",
    srcs = [
        "agree.h",
        "dtensor.cc",
        "group_reshard.cc",
        "group_reshard.h",
        "local_reshard.cc",
        "local_reshard.h",
        "pack.cc",
        "random.cc",
        "relayout.cc",
        "shards.cc",
        "shards.h",
        "sparse.cc",
    ],
    hdrs = [
        "dtensor.h",
        "pack.h",
        "random.h",
        "relayout.h",
        "sparse.h",
    ],
    deps = [
        "//cc/base",
        "//cc/collective:group",
        "//cc/collective:mesh_group",
        "//cc/context",
        "//cc/device:backend",
        "//cc/device:storage",
        "//cc/kernels/copy",
        "//cc/kernels/random",
        "//cc/kernels/update:reduce",
        "//cc/layout",
        "//cc/layout:plan",
    ],
)

cc_test(
    name = "dtensor_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":dtensor",
        "//cc/base:testing",
        "//cc/collective:thread_group",
        "//cc/layout:notation",
    ],
)
