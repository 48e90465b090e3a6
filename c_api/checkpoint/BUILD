package(default_visibility = ["//c_api:__subpackages__"])

cc_library(
    name = "checkpoint",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//c_api/core",
        "//c_api/dtensor",
        "//c_api/layout",
        "//cc/checkpoint",
        "//cc/formats:json",
        "//cc/formats:safetensors",
        "//cc/reshard",
        "//cc/reshard:reader",
        "//cc/reshard:rules",
        "//cc/reshard:verify",
    ],
    alwayslink = True,
)
