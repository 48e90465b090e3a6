package(default_visibility = ["//c_api:__subpackages__"])

cc_library(
    name = "values",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//c_api/core",
        "//c_api/layout",
        "//cc/values:creation",
        "//cc/values:distributed_variable",
        "//cc/values:raw",
        "//cc/values:scopes",
        "//cc/values:sharded_variable",
        "//cc/values:variable",
    ],
    alwayslink = True,
)
