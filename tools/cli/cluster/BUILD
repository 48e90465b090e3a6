cc_library(
    name = "cluster",
    srcs = glob(["*.cc"]) + glob(["*.h"]),
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        "//tools/cli/frame",
        "@json",
    ],
    alwayslink = True,
)
