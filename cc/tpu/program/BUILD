# Floor 7: replicate for StableHLO programs.

cc_library(
    name = "program",
    srcs = [
        "binding.cc",
        "binding.h",
        "program.cc",
    ],
    hdrs = ["program.h"],
    visibility = ["//c_api:__subpackages__"],
    deps = [
        "//cc/device/pjrt:device_storage",
        "//cc/dtensor",
        "//cc/values:distributed_variable",
        "//cc/values:scopes",
        "//cc/values:sharded_variable",
    ],
)
