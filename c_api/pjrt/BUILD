package(default_visibility = ["//c_api:__subpackages__"])

cc_library(
    name = "pjrt",
    srcs = ["pjrt.cc"],
    deps = [
        "//c_api/core",
        "//c_api/layout",
        "//cc/device/pjrt:plugin",
        "//cc/tpu/program",
    ],
    alwayslink = True,
)
