cc_test(
    name = "dataset_test",
    size = "small",
    srcs = ["dataset_test.c"],
    deps = ["//tests/c:check"],
)

cc_test(
    name = "columns_test",
    size = "small",
    srcs = ["columns_test.c"],
    deps = [
        "//tests/c:check",
        "//third_party/arrow:c_interface",
    ],
)
