cc_library(
    name = "failing_new",
    testonly = True,
    srcs = ["failing_new.cc"],
    hdrs = ["failing_new.h"],
    visibility = ["//tests:__subpackages__"],
    alwayslink = True,
)

# It links the library's objects, since the shared library keeps its operator new to itself.
cc_test(
    name = "out_of_memory_test",
    size = "small",
    srcs = ["out_of_memory_test.c"],
    deps = [
        ":failing_new",
        "//c_api",
        "//tests/c:check_without_library",
    ],
)

cc_test(
    name = "release_order_test",
    size = "small",
    srcs = ["release_order_test.c"],
    deps = ["//tests/c:check"],
)
