cc_binary(
    name = "plan_benchmark",
    srcs = ["plan_benchmark.cc"],
    deps = [
        "//cc/layout",
        "//cc/layout:plan",
        "@benchmark//:benchmark_main",
    ],
)
