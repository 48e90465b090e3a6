# Each example checks its own result, so it is a test as well as a program.

cc_test(
    name = "data_parallel",
    size = "small",
    srcs = ["data_parallel.c"],
    deps = ["//c_api/artifacts:shardwise"],
)

cc_test(
    name = "factorization_machine",
    size = "small",
    srcs = ["factorization_machine.c"],
    linkopts = ["-lm"],
    deps = ["//c_api/artifacts:shardwise"],
)

# This one takes a plug-in's path, so a Python test runs it.
cc_binary(
    name = "pjrt_training",
    srcs = ["pjrt_training.c"],
    deps = ["//c_api/artifacts:shardwise"],
)

# This one takes a folder, so a Python test runs it.
cc_binary(
    name = "job",
    srcs = ["job.c"],
    deps = ["//c_api/artifacts:shardwise"],
)
