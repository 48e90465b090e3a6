# Floor 10: workers and parameter servers.

cc_library(
    name = "server",
    srcs = ["server.cc"],
    hdrs = ["server.h"],
    visibility = [
        "//c_api:__subpackages__",
        "//cc/status:__pkg__",
        "//tests/fuzz:__pkg__",
        "//tests/simulation:__pkg__",
    ],
    deps = [
        "//cc/base",
        "//cc/remote",
        "//cc/rpc:clock",
        "//cc/rpc:cluster",
        "//cc/server/ps",
        "//cc/server/worker",
    ],
)
