# Floor 4: groups of processes, and collectives among replicas.

package(default_visibility = [":users"])

package_group(
    name = "users",
    packages = [
        "//c_api/...",
        "//cc/checkpoint/...",
        "//cc/collective/...",
        "//cc/dtensor/...",
        "//cc/exchange",
        "//cc/tpu/...",
        "//cc/values/...",
        "//tools/...",
    ],
)

cc_library(
    name = "group",
    srcs = ["group.cc"],
    hdrs = ["group.h"],
    deps = [
        "//cc/base",
        "@xxhash",
    ],
)

cc_library(
    name = "mesh_group",
    srcs = ["mesh_group.cc"],
    hdrs = ["mesh_group.h"],
    deps = [
        ":group",
        "//cc/layout",
        "//cc/layout:mesh",
    ],
)

cc_library(
    name = "thread_group",
    testonly = True,
    srcs = ["thread_group.cc"],
    hdrs = ["thread_group.h"],
    deps = [":group"],
)

cc_library(
    name = "function_group",
    srcs = ["function_group.cc"],
    hdrs = ["function_group.h"],
    deps = [
        ":group",
        "//cc/context",
    ],
)

cc_library(
    name = "collective",
    srcs = ["collective.cc"],
    hdrs = ["collective.h"],
    deps = [
        ":mesh_group",
        "//cc/kernels/update:reduce",
    ],
)

cc_library(
    name = "rendezvous",
    srcs = [
        "execute.cc",
        "execute.h",
        "mailbag.cc",
        "mailbag.h",
        "matcher.cc",
        "rendezvous.cc",
        "round.cc",
        "round.h",
    ],
    hdrs = [
        "matcher.h",
        "rendezvous.h",
    ],
    deps = [
        ":collective",
        "//cc/kernels/copy",
        "//cc/kernels/update:combine",
        "//proto/collective:round",
        "@abseil//absl/time",
    ],
)

cc_test(
    name = "collective_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":function_group",
        ":rendezvous",
        ":thread_group",
        "//cc/base:testing",
    ],
)
