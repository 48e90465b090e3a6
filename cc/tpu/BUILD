# Floor 7: replicate, and its contexts.

package(default_visibility = [":users"])

package_group(
    name = "users",
    packages = [
        "//c_api/...",
        "//cc/tpu/...",
        "//tools/...",
    ],
)

cc_library(
    name = "replica",
    srcs = ["replica.cc"],
    hdrs = ["replica.h"],
    deps = [
        "//cc/collective:rendezvous",
        "//cc/context",
        "//cc/values:scopes",
    ],
)

cc_library(
    name = "replicate",
    srcs = ["replicate.cc"],
    hdrs = ["replicate.h"],
    deps = [
        ":replica",
        "//cc/dtensor",
    ],
)

cc_test(
    name = "tpu_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":replicate",
        "//cc/base:testing",
    ],
)
