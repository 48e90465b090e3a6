# Floor 10: the coordinator, its remote and per-worker values, and its consistent checkpoints.

cc_library(
    name = "coordinator",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["*_test.cc"],
    ),
    hdrs = [
        "coordinator.h",
        "lease.h",
        "options.h",
        "per_worker_values.h",
        "remote_value.h",
    ],
    visibility = [
        "//c_api:__subpackages__",
        "//tests/fuzz:__pkg__",
        "//tests/simulation:__pkg__",
    ],
    deps = [
        "//cc/base",
        "//cc/base:fork",
        "//cc/checkpoint",
        "//cc/context",
        "//cc/data",
        "//cc/device:slice",
        "//cc/layout",
        "//cc/remote",
        "//cc/rpc:clock",
        "//cc/rpc:cluster",
        "//cc/rpc:waiters",
        "//cc/values:initializer",
        "//cc/values:scopes",
        "//cc/values:sharded_variable",
        "//cc/values:variable",
        "//proto/coordinator:cursors",
        "//proto/coordinator:wire",
        "@abseil//absl/container:flat_hash_set",
        "@json",
    ],
)
