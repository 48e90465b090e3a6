# Floor 8: how processes find and reach each other: interfaces, and a simulation of them for tests.

package(default_visibility = [
    "//c_api:__subpackages__",
    "//cc/cluster:__subpackages__",
    "//cc/coordinator:__subpackages__",
    "//cc/remote:__subpackages__",
    "//cc/rpc:__subpackages__",
    "//cc/server:__subpackages__",
    "//tests/fuzz:__pkg__",
    "//tests/simulation:__pkg__",
])

cc_library(
    name = "transport",
    hdrs = ["transport.h"],
    deps = [
        "//cc/base",
        "@abseil//absl/status",
        "@abseil//absl/status:statusor",
    ],
)

cc_library(
    name = "clock",
    srcs = ["clock.cc"],
    hdrs = ["clock.h"],
    deps = [
        "@abseil//absl/functional:function_ref",
        "@abseil//absl/time",
    ],
)

cc_library(
    name = "waiters",
    hdrs = ["waiters.h"],
    deps = [
        ":clock",
        "@abseil//absl/cleanup",
    ],
)

cc_library(
    name = "cluster",
    srcs = ["cluster.cc"],
    hdrs = ["cluster.h"],
    deps = [":transport"],
)

cc_library(
    name = "simulation",
    testonly = True,
    srcs = [
        "network.cc",
        "simulation.cc",
    ],
    hdrs = [
        "network.h",
        "simulation.h",
    ],
    deps = [
        ":clock",
        ":transport",
    ],
)
