cc_test(
    name = "coordinator_test",
    size = "small",
    srcs = ["coordinator_test.c"],
    deps = ["//tests/c:check"],
)

cc_test(
    name = "job_test",
    size = "small",
    srcs = ["job_test.c"],
    deps = ["//tests/c:check"],
)
