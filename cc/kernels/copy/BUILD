# Floor 2: the one strided-copy kernel.

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "copy",
    srcs = [
        "block.cc",
        "block_simd.cc",
        "copy.cc",
        "copy_plan.cc",
        "copy_run.cc",
    ],
    hdrs = [
        "block.h",
        "copy.h",
        "copy_plan.h",
    ],
    deps = [
        "//cc/base",
        "@highway",
    ],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        "//cc/base:testing",
        "@highway",
    ],
)

cc_test(
    name = "copy_test",
    size = "small",
    srcs = ["copy_test.cc"],
    deps = [
        ":copy",
        ":testing",
    ],
)
