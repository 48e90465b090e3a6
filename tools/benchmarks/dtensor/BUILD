cc_binary(
    name = "dtensor",
    srcs = ["dtensor_benchmark.cc"],
    deps = [
        "//c_api/artifacts:shardwise",
        "//cc/base",
        "//cc/kernels/copy",
        "@benchmark//:benchmark_main",
    ],
)
