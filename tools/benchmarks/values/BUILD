cc_binary(
    name = "values",
    srcs = ["values_benchmark.cc"],
    deps = [
        "//c_api/artifacts:shardwise",
        "@benchmark//:benchmark_main",
    ],
)
