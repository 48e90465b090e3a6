# Floor 1: dtypes, shapes, tensors, nests, and the buffer and thread pools.

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "base",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "*_test.cc",
            "fork.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "arena_message.h",
            "fork.h",
            "lanes-inl.h",
            "testing.h",
        ],
    ),
    linkopts = ["-pthread"],
    deps = [
        ":fork",
        "@abseil//absl/cleanup",
        "@abseil//absl/status",
        "@abseil//absl/status:statusor",
        "@abseil//absl/strings",
        "@abseil//absl/types:span",
    ],
)

cc_library(
    name = "arena_message",
    hdrs = ["arena_message.h"],
    deps = ["@protobuf"],
)

cc_library(
    name = "lanes",
    textual_hdrs = ["lanes-inl.h"],
    deps = [
        ":base",
        "@highway",
    ],
)

# By itself, since the MPI plug-in links it and nothing else.
cc_library(
    name = "fork",
    srcs = ["fork.cc"],
    hdrs = ["fork.h"],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        ":base",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "base_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [":testing"],
)

exports_files(["version.h"])
