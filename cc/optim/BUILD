# Floor 2: optimizers, as update rules over rows. They know nothing of where the rows are kept.

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "optim",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["*-inl.h"],
    ),
    textual_hdrs = glob(["*-inl.h"]),
    deps = [
        "//cc/base",
        "//cc/base:lanes",
        "@highway",
    ],
)

cc_test(
    name = "optim_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":optim",
        "//cc/base:testing",
        "//cc/kernels/copy:testing",
    ],
)
