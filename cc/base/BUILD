# Floor 1: dtypes, shapes, tensors, nests, and the buffer and thread pools.

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "base",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "*_test.cc",
            "fork.cc",
            "progress_bar.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "arena_message.h",
            "fork.h",
            "lanes-inl.h",
            "progress_bar.h",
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

# By itself, since the command line draws the same bar, and otherwise uses only the C ABI.
cc_library(
    name = "progress_bar",
    srcs = ["progress_bar.cc"],
    hdrs = ["progress_bar.h"],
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
