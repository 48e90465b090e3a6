cc_test(
    name = "dataset_test",
    size = "small",
    srcs = ["dataset_test.c"],
    deps = ["//tests/c:check"],
)
