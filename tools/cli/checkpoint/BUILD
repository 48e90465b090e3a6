cc_library(
    name = "checkpoint",
    srcs = glob(["*.cc"]) + glob(["*.h"]),
    visibility = ["//tools/cli:__pkg__"],
    deps = ["//tools/cli/frame"],
    alwayslink = True,
)
