# What a job adds to a coordinator: its names, and the records in its folder.

cc_library(
    name = "job",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//cc/coordinator:__pkg__"],
    deps = [
        "//cc/base",
        "//cc/checkpoint",
        "//cc/coordinator/commits",
        "//cc/coordinator/common",
        "//cc/formats:job_folder",
        "//cc/formats:json",
        "//cc/formats:manifest",
        "//cc/fs:file",
        "//cc/table",
        "//proto/job",
    ],
)

cc_test(
    name = "job_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":job",
        "//cc/base:testing",
        "//cc/fs:testing",
    ],
)
