package(default_visibility = ["//c_api:__subpackages__"])

cc_library(
    name = "dtensor",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//c_api/core",
        "//c_api/layout",
        "//cc/dtensor",
        "//cc/kernels/random",
    ],
    alwayslink = True,
)
