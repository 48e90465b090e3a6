# Floor 2: the scope stack, and functions that run inside it.

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "context",
    srcs = [
        "function.cc",
        "scope.cc",
        "timeline.cc",
    ],
    hdrs = [
        "frame.h",
        "function.h",
        "scope.h",
        "timeline.h",
    ],
    deps = ["//cc/base"],
)

cc_test(
    name = "context_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":context",
        "//cc/base:testing",
    ],
)
