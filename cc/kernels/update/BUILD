# Floor 2: arithmetic on arrays in host memory. Elementwise, gather, scatter, reduce and cast.

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "element",
    hdrs = ["element.h"],
    visibility = ["//visibility:private"],
    deps = ["//cc/base"],
)

cc_library(
    name = "combine",
    srcs = [
        "combine.cc",
        "row_kernel.cc",
        "row_kernel_simd.cc",
    ],
    hdrs = [
        "combine.h",
        "row_kernel.h",
    ],
    deps = [
        ":element",
        "//cc/base",
        "//cc/base:lanes",
        "@highway",
    ],
)

cc_library(
    name = "pool",
    srcs = ["pool.cc"],
    hdrs = ["pool.h"],
    deps = [
        "//cc/base",
        "//cc/base:lanes",
        "@highway",
    ],
)

cc_library(
    name = "gather",
    srcs = ["gather.cc"],
    hdrs = ["gather.h"],
    deps = [
        ":combine",
        "//cc/base",
        "//cc/kernels/copy",
    ],
)

cc_library(
    name = "scatter",
    srcs = ["scatter.cc"],
    hdrs = ["scatter.h"],
    deps = [
        ":combine",
        "//cc/base",
    ],
)

cc_library(
    name = "reduce",
    srcs = ["reduce.cc"],
    hdrs = ["reduce.h"],
    deps = [
        ":combine",
        ":element",
        "//cc/base",
        "//cc/kernels/copy",
    ],
)

cc_library(
    name = "cast",
    srcs = [
        "cast.cc",
        "float8.cc",
        "float8.h",
    ],
    hdrs = ["cast.h"],
    deps = [
        ":combine",
        ":element",
        "//cc/base",
        "//cc/kernels/copy",
    ],
)

cc_test(
    name = "update_test",
    size = "small",
    srcs = ["update_test.cc"],
    deps = [
        ":cast",
        ":combine",
        ":gather",
        ":pool",
        ":reduce",
        ":scatter",
        "//cc/base:testing",
        "//cc/kernels/copy:testing",
    ],
)
