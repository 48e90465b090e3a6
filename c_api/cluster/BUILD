package(default_visibility = ["//c_api:__subpackages__"])

cc_library(
    name = "cluster",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//c_api/core",
        "//cc/cluster",
        "//cc/rpc/grpc",
    ],
    alwayslink = True,
)
