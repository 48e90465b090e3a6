# Floor 3: strings and lists as leaves, rows of any leaf, and Arrow's C interface.

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "columns",
    srcs = [
        "leaf_spec.cc",
        "packed_rows.cc",
        "ragged.cc",
        "rows.cc",
    ],
    hdrs = [
        "leaf_spec.h",
        "packed_rows.h",
        "ragged.h",
        "rows.h",
    ],
    deps = [
        "//cc/base",
        "//cc/kernels/copy",
        "//cc/kernels/update:cast",
        "//cc/kernels/update:gather",
    ],
)

cc_library(
    name = "arrow",
    srcs = [
        "arrow_export.cc",
        "arrow_formats.h",
        "arrow_import.cc",
        "arrow_reader.cc",
    ],
    hdrs = [
        "arrow.h",
        "arrow_reader.h",
    ],
    deps = [
        ":columns",
        "//cc/base",
        "//cc/kernels/copy",
        "//cc/kernels/update:cast",
        "//third_party/arrow:c_interface",
    ],
)

cc_test(
    name = "columns_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":arrow",
        ":columns",
        "//cc/base:testing",
    ],
)
