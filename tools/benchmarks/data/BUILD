cc_binary(
    name = "data",
    srcs = ["dataset_benchmark.cc"],
    deps = [
        "//c_api/artifacts:shardwise",
        "@benchmark//:benchmark_main",
    ],
)
