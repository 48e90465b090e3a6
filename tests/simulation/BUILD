# The coordinator and its servers together, over an in-process network.

cc_test(
    name = "simulation_test",
    size = "medium",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [
        "//cc/base:testing",
        "//cc/coordinator",
        "//cc/rpc:simulation",
        "//cc/server",
    ],
)
