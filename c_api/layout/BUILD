package(default_visibility = ["//c_api:__subpackages__"])

cc_library(
    name = "layout",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//c_api/core",
        "//cc/layout",
        "//cc/layout:description",
        "//cc/layout:device_name",
        "//cc/layout:mesh",
        "//cc/layout:picture",
        "//cc/layout:plan",
        "//cc/layout:wire",
        "//cc/layout/interop",
    ],
    alwayslink = True,
)
