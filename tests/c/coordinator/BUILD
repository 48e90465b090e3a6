cc_test(
    name = "coordinator_test",
    size = "small",
    srcs = ["coordinator_test.c"],
    deps = ["//tests/c:check"],
)
