# Floor 2: device names, meshes, layouts, boxes and reshard plans. Touches no tensor data.
#
#   mesh/     devices, and grids of them
#   plan/     the copies between two layouts, and how boxes tile an array
#   text/     notations, descriptions and pictures
#   interop/  JAX's and PyTorch's words

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "names",
    srcs = ["text/names.cc"],
    hdrs = ["text/names.h"],
    visibility = [":__subpackages__"],
    deps = ["//cc/base"],
)

cc_library(
    name = "odometer",
    hdrs = ["odometer.h"],
    visibility = ["//visibility:private"],
    deps = ["//cc/base"],
)

cc_library(
    name = "device_name",
    srcs = ["mesh/device_name.cc"],
    hdrs = ["mesh/device_name.h"],
    deps = [
        ":names",
        "//cc/base",
    ],
)

cc_library(
    name = "mesh",
    srcs = [
        "mesh/mesh.cc",
        "mesh/mesh_text.cc",
    ],
    hdrs = ["mesh/mesh.h"],
    deps = [
        ":device_name",
        ":names",
        "//cc/base",
    ],
)

cc_library(
    name = "box",
    hdrs = ["box.h"],
    deps = ["//cc/base"],
)

cc_library(
    name = "axis",
    srcs = ["axis.cc"],
    hdrs = ["axis.h"],
    deps = [
        ":names",
        "//cc/base",
    ],
)

cc_library(
    name = "splitter",
    srcs = ["splitter.cc"],
    hdrs = ["splitter.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":axis",
        ":mesh",
        ":names",
        "//cc/base",
    ],
)

cc_library(
    name = "layout",
    srcs = [
        "layout.cc",
        "layout_shapes.cc",
        "text/layout_text.cc",
        "text/notation.cc",
    ],
    hdrs = [
        "layout.h",
        "text/notation.h",
    ],
    deps = [
        ":axis",
        ":box",
        ":mesh",
        ":names",
        ":odometer",
        ":splitter",
        "//cc/base",
    ],
)

# A layout's own text form is written in the notation, so they are one library.
alias(
    name = "notation",
    actual = ":layout",
)

cc_library(
    name = "wire",
    srcs = ["wire.cc"],
    hdrs = ["wire.h"],
    deps = [
        ":layout",
        ":mesh",
        "//cc/base",
        "//cc/base:arena_message",
        "//proto/layout",
    ],
)

cc_library(
    name = "cover",
    srcs = ["plan/cover.cc"],
    hdrs = ["plan/cover.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":box",
        ":odometer",
        "//cc/base",
    ],
)

cc_library(
    name = "tiling",
    srcs = ["plan/tiling.cc"],
    hdrs = ["plan/tiling.h"],
    deps = [
        ":box",
        ":cover",
        ":layout",
        "//cc/base",
    ],
)

cc_library(
    name = "plan",
    srcs = [
        "plan/plan.cc",
        "plan/plan_tables.cc",
        "plan/plan_tables.h",
        "plan/plan_validate.cc",
    ],
    hdrs = ["plan/plan.h"],
    deps = [
        ":cover",
        ":layout",
        ":odometer",
        ":splitter",
        "//cc/base",
        "@abseil//absl/numeric:int128",
    ],
)

cc_library(
    name = "description",
    srcs = ["text/description.cc"],
    hdrs = ["text/description.h"],
    deps = [
        ":box",
        ":device_name",
        ":layout",
        ":mesh",
        ":names",
        ":plan",
        "//cc/base",
    ],
)

cc_library(
    name = "picture",
    srcs = [
        "text/picture.cc",
        "text/picture_svg.cc",
        "text/picture_text.cc",
        "text/sketch.cc",
        "text/sketch.h",
    ],
    hdrs = ["text/picture.h"],
    deps = [
        ":layout",
        "//cc/base",
    ],
)

cc_test(
    name = "layout_test",
    size = "small",
    srcs = glob(["**/*_test.cc"]),
    deps = [
        ":layout",
        ":plan",
        ":tiling",
        "//cc/base:testing",
    ],
)
