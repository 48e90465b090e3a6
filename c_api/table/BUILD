package(default_visibility = ["//c_api:__subpackages__"])

cc_library(
    name = "table",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//c_api/core",
        "//c_api/values",
        "//cc/exchange",
        "//cc/table",
    ],
    alwayslink = True,
)
