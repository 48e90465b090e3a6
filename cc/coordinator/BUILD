# Floor 10: the coordinator, its remote and per-worker values, and its consistent checkpoints.
# core.h lists the parts in the folders below.

cc_library(
    name = "coordinator",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    hdrs = [
        "coordinator.h",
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
        "//cc/base:arena_message",
        "//cc/base:fork",
        "//cc/checkpoint",
        "//cc/columns",
        "//cc/context",
        "//cc/coordinator/commits",
        "//cc/coordinator/common",
        "//cc/coordinator/iterators",
        "//cc/coordinator/membership",
        "//cc/coordinator/saving",
        "//cc/coordinator/scheduling",
        "//cc/data",
        "//cc/device:slice",
        "//cc/layout",
        "//cc/remote",
        "//cc/remote:transfer",
        "//cc/rpc:clock",
        "//cc/rpc:cluster",
        "//cc/rpc:waiters",
        "//cc/table",
        "//cc/values:initializer",
        "//cc/values:scopes",
        "//cc/values:sharded_variable",
        "//cc/values:variable",
        "//proto/coordinator:wire",
    ],
)
