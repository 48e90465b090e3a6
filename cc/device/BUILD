# Floor 3: the table of operations, and the storage that runs them.

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "slice",
    srcs = ["slice.cc"],
    hdrs = ["slice.h"],
    deps = ["//cc/base"],
)

cc_library(
    name = "operation",
    srcs = [
        "operation.cc",
        "prepared.cc",
    ],
    hdrs = [
        "operation.h",
        "prepared.h",
    ],
    deps = [
        ":slice",
        "//cc/base",
        "//cc/kernels/copy",
        "//cc/kernels/update:combine",
        "//cc/optim",
    ],
)

cc_library(
    name = "storage",
    srcs = ["storage.cc"],
    hdrs = [
        "read_write_mutex.h",
        "storage.h",
    ],
    deps = [
        ":operation",
        "//cc/base",
        "//cc/context",
        "//cc/optim",
    ],
)

cc_library(
    name = "backend",
    srcs = [
        "backend.cc",
        "host.cc",
    ],
    hdrs = [
        "backend.h",
        "host.h",
    ],
    deps = [
        ":operation",
        ":storage",
        "//cc/base",
        "//cc/kernels/copy",
        "//cc/kernels/update:cast",
        "//cc/kernels/update:gather",
        "//cc/kernels/update:scatter",
        "//cc/layout:device_name",
    ],
)

cc_library(
    name = "planned_write",
    srcs = ["planned_write.cc"],
    hdrs = ["planned_write.h"],
    deps = [
        ":operation",
        "//cc/base",
        "//cc/kernels/copy",
        "//cc/kernels/update:combine",
        "//cc/kernels/update:scatter",
    ],
)

alias(
    name = "host",
    actual = ":backend",
)

cc_library(
    name = "changed_rows",
    srcs = ["changed_rows.cc"],
    hdrs = ["changed_rows.h"],
    deps = ["//cc/base"],
)

cc_library(
    name = "undo_log",
    srcs = ["undo_log.cc"],
    hdrs = ["undo_log.h"],
    deps = ["//cc/base"],
)

cc_test(
    name = "undo_log_test",
    size = "small",
    srcs = ["undo_log_test.cc"],
    deps = [
        ":undo_log",
        "//cc/base:testing",
    ],
)
