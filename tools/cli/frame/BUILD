package(default_visibility = ["//tools/cli:__subpackages__"])

cc_library(
    name = "frame",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//c_api:headers",
        "//cc/base:progress_bar",
        "@cli11",
        "@json",
    ],
    alwayslink = True,
)
