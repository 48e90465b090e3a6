# Floor 8: pull and push, the same for tables and variables, here or on servers.

cc_library(
    name = "exchange",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["exchange.h"],
    ),
    hdrs = ["exchange.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//cc/base",
        "//cc/collective:mesh_group",
        "//cc/device:storage",
        "//cc/kernels/copy",
        "//cc/kernels/update:cast",
        "//cc/kernels/update:combine",
        "//cc/kernels/update:pool",
        "//cc/kernels/update:scatter",
        "//cc/table",
        "//cc/values:distributed_variable",
        "//cc/values:sharded_variable",
        "//cc/values:variable",
    ],
)
