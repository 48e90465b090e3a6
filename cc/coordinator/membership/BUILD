# Who is in the cluster, the streams to them, and the coordinator's epoch.

package(default_visibility = ["//cc/coordinator:__subpackages__"])

cc_library(
    name = "membership",
    srcs = ["membership.cc"],
    hdrs = [
        "membership.h",
        "peer.h",
    ],
    deps = [
        "//cc/base",
        "//cc/coordinator/common",
        "//cc/remote",
        "//cc/rpc:clock",
        "//cc/rpc:cluster",
    ],
)

cc_library(
    name = "testing",
    testonly = True,
    srcs = ["testing.cc"],
    hdrs = ["testing.h"],
    deps = [
        ":membership",
        "//cc/base:testing",
        "//cc/rpc:simulation",
    ],
)

cc_test(
    name = "membership_test",
    size = "small",
    srcs = ["membership_test.cc"],
    deps = [":testing"],
)
