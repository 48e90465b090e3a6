# The worker: its queue of tasks, its loans, and its streams to the parameter servers.

cc_library(
    name = "worker",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//cc/server:__pkg__"],
    deps = [
        "//cc/base",
        "//cc/base:fork",
        "//cc/columns",
        "//cc/context",
        "//cc/data",
        "//cc/remote",
        "//cc/server/session",
        "//cc/table",
        "//cc/values:variable",
    ],
)
