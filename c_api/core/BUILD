package(default_visibility = ["//c_api:__subpackages__"])

cc_library(
    name = "core",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//c_api:headers",
        "//cc/base",
        "//cc/columns",
        "//cc/columns:arrow",
        "//cc/context",
        "//cc/kernels/copy",
        "//cc/kernels/update:cast",
        "@abseil//absl/time",
        "@dlpack",
    ],
    alwayslink = True,
)
