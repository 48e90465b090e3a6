package(default_visibility = ["//c_api:__subpackages__"])

cc_library(
    name = "tpu",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//c_api/core",
        "//c_api/layout",
        "//cc/collective:function_group",
        "//cc/collective/mpi",
        "//cc/tpu:replicate",
    ],
    alwayslink = True,
)
