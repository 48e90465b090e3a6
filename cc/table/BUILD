# Floor 7: embedding tables. Start with table.h; shard.h is what one process or server holds.

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "table",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    deps = [
        "//cc/base",
        "//cc/columns",
        "//cc/device:changed_rows",
        "//cc/device:storage",
        "//cc/device:undo_log",
        "//cc/formats:source",
        "//cc/kernels/copy",
        "//cc/kernels/random",
        "//cc/kernels/update:cast",
        "//cc/kernels/update:gather",
        "//cc/kernels/update:pool",
        "//cc/optim",
        "//cc/values:initializer",
    ],
)

cc_test(
    name = "table_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":table",
        "//cc/base:testing",
    ],
)
