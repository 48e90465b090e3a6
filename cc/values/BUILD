# Floor 6: plain, distributed and sharded variables.

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "scopes",
    srcs = ["scopes.cc"],
    hdrs = ["scopes.h"],
    deps = [
        "//cc/base",
        "//cc/context",
        "//cc/layout:device_name",
    ],
)

cc_library(
    name = "initializer",
    srcs = ["initializer.cc"],
    hdrs = ["initializer.h"],
    deps = [
        "//cc/base",
        "//cc/context",
        "//cc/kernels/copy",
        "//cc/kernels/random",
        "//cc/kernels/update:cast",
        "//cc/layout",
    ],
)

cc_library(
    name = "variable",
    srcs = [
        "abstract_variable.cc",
        "lazy_tracker.cc",
        "variable.cc",
    ],
    hdrs = [
        "abstract_variable.h",
        "lazy_tracker.h",
        "variable.h",
    ],
    deps = [
        ":initializer",
        ":scopes",
        "//cc/base",
        "//cc/context",
        "//cc/device:backend",
        "//cc/layout:device_name",
        "@abseil//absl/cleanup",
    ],
)

alias(
    name = "abstract_variable",
    actual = ":variable",
)

cc_library(
    name = "distributed_variable",
    srcs = ["distributed_variable.cc"],
    hdrs = ["distributed_variable.h"],
    deps = [
        ":scopes",
        ":variable",
        "//cc/kernels/update:reduce",
    ],
)

cc_library(
    name = "sharded_variable",
    srcs = [
        "shard_router.cc",
        "sharded_collective.cc",
        "sharded_variable.cc",
    ],
    hdrs = [
        "shard_router.h",
        "sharded_variable.h",
    ],
    deps = [
        ":scopes",
        ":variable",
        "//cc/collective:mesh_group",
        "//cc/device:backend",
        "//cc/kernels/copy",
        "//cc/kernels/update:gather",
        "//cc/kernels/update:scatter",
        "//cc/layout",
    ],
)

cc_library(
    name = "creation",
    srcs = ["creation.cc"],
    hdrs = ["creation.h"],
    deps = [
        ":distributed_variable",
        ":scopes",
        ":variable",
    ],
)

cc_library(
    name = "raw",
    srcs = ["raw.cc"],
    hdrs = ["raw.h"],
    deps = [
        ":distributed_variable",
        ":scopes",
        ":variable",
        "//cc/kernels/update:cast",
    ],
)

cc_test(
    name = "values_test",
    size = "small",
    srcs = ["values_test.cc"],
    deps = [
        ":sharded_variable",
        "//cc/base:testing",
        "//cc/collective:thread_group",
    ],
)
