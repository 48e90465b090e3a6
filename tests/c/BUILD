package(default_visibility = [":__subpackages__"])

# For a test that links the library's objects itself.
cc_library(
    name = "check_without_library",
    testonly = True,
    hdrs = ["check.h"],
    deps = ["//c_api:headers"],
)

cc_library(
    name = "check",
    testonly = True,
    deps = [
        ":check_without_library",
        "//c_api/artifacts:shardwise",
    ],
)
