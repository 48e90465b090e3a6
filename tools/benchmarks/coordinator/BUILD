cc_binary(
    name = "coordinator",
    srcs = ["coordinator_benchmark.cc"],
    deps = [
        "//c_api/artifacts:shardwise",
        "@benchmark",
    ],
)
