cc_test(
    name = "replicate_test",
    size = "small",
    srcs = ["replicate_test.c"],
    deps = ["//tests/c:check"],
)
