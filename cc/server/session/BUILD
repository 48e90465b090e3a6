# What workers and parameter servers share: streams, the coordinator's session, and a memory limit.

cc_library(
    name = "session",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//cc/server:__subpackages__"],
    deps = [
        "//cc/base",
        "//cc/remote",
        "//cc/rpc:clock",
        "//cc/rpc:cluster",
        "//cc/rpc:waiters",
        "//proto/coordinator:wire",
    ],
)

cc_test(
    name = "session_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":session",
        "//cc/base:testing",
    ],
)
