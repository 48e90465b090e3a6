[cc_test(
    name = source.removesuffix(".c"),
    size = "small",
    srcs = [source],
    deps = ["//tests/c:check"],
) for source in glob(["*_test.c"])]
