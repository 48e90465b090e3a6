package(default_visibility = ["//tools/cli:__subpackages__"])

cc_library(
    name = "frame",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//c_api:headers",
        "@cli11",
        "@json",
    ],
    alwayslink = True,
)
