# Floor 12: the C ABI. It checks and converts, and holds no logic.

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "header_files",
    srcs = glob(["include/shardwise/*.h"]),
)

cc_library(
    name = "headers",
    hdrs = [":header_files"],
    includes = ["include"],
)

cc_library(
    name = "c_api",
    deps = [
        "//c_api/checkpoint",
        "//c_api/cluster",
        "//c_api/coordinator",
        "//c_api/core",
        "//c_api/data",
        "//c_api/dtensor",
        "//c_api/layout",
        "//c_api/pjrt",
        "//c_api/table",
        "//c_api/tpu",
        "//c_api/values",
    ],
)
