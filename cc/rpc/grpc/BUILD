# The only package that includes gRPC.

cc_library(
    name = "packing",
    srcs = ["packing.cc"],
    hdrs = ["packing.h"],
    visibility = ["//tests/fuzz:__pkg__"],
    deps = [
        "//cc/rpc:transport",
        "//cc/rpc/shared",
    ],
)

cc_library(
    name = "grpc",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.cc",
            "address.h",
            "credentials.h",
            "gate.h",
            "packing.*",
            "transport.h",
        ],
    ),
    hdrs = [
        "address.h",
        "credentials.h",
        "gate.h",
        "transport.h",
    ],
    visibility = [
        "//c_api:__subpackages__",
        "//cc/cluster:__pkg__",
        "//cc/status:__pkg__",
        "//tools/benchmarks:__subpackages__",
    ],
    deps = [
        ":packing",
        "//cc/base",
        "//cc/base:fork",
        "//cc/rpc:transport",
        "//third_party/grpc:internals",
        "@boringssl",
        "@grpc",
    ],
)

cc_test(
    name = "grpc_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":grpc",
        "//cc/base:testing",
    ],
)
