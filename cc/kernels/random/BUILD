# Floor 2: counter-based random values.

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "random",
    srcs = [
        "philox.cc",
        "random.cc",
        "sampler.cc",
        "sampler.h",
        "transform.cc",
        "transform.h",
    ],
    hdrs = [
        "philox.h",
        "random.h",
    ],
    deps = [
        "//cc/base",
        "//cc/kernels/copy",
        "@highway",
    ],
)

cc_test(
    name = "random_test",
    size = "small",
    srcs = ["random_test.cc"],
    deps = [
        ":random",
        "//cc/kernels/copy:testing",
    ],
)
