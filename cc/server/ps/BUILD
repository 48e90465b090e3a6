# The parameter server. Start with parameter_server.cc, which puts the other parts together.

cc_library(
    name = "ps",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//cc/server:__pkg__"],
    deps = [
        "//cc/base",
        "//cc/base:arena_message",
        "//cc/checkpoint",
        "//cc/device:changed_rows",
        "//cc/device:host",
        "//cc/device:planned_write",
        "//cc/device:undo_log",
        "//cc/formats:source",
        "//cc/fs:file",
        "//cc/kernels/copy",
        "//cc/kernels/update:gather",
        "//cc/kernels/update:scatter",
        "//cc/remote",
        "//cc/remote:transfer",
        "//cc/server/session",
        "//cc/table",
    ],
)

cc_test(
    name = "ps_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":ps",
        "//cc/base:testing",
    ],
)
