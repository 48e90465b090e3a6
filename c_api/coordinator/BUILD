package(default_visibility = ["//c_api:__subpackages__"])

cc_library(
    name = "coordinator",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-ldl"],
    deps = [
        "//c_api/checkpoint",
        "//c_api/cluster",
        "//c_api/core",
        "//c_api/data",
        "//c_api/table",
        "//c_api/values",
        "//cc/cluster",
        "//cc/coordinator",
        "//cc/formats:job_folder",
        "//cc/formats:json",
        "//cc/server",
        "//cc/status",
    ],
    alwayslink = True,
)
