# Floor 2: device names, meshes, layouts, boxes and reshard plans. Touches no tensor data.

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "names",
    srcs = ["names.cc"],
    hdrs = ["names.h"],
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
    srcs = ["device_name.cc"],
    hdrs = ["device_name.h"],
    deps = [
        ":names",
        "//cc/base",
    ],
)

cc_library(
    name = "mesh",
    srcs = [
        "mesh.cc",
        "mesh_text.cc",
    ],
    hdrs = ["mesh.h"],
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
        "layout_text.cc",
        "notation.cc",
    ],
    hdrs = [
        "layout.h",
        "notation.h",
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
    srcs = ["cover.cc"],
    hdrs = ["cover.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":box",
        ":odometer",
        "//cc/base",
    ],
)

cc_library(
    name = "tiling",
    srcs = ["tiling.cc"],
    hdrs = ["tiling.h"],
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
        "plan.cc",
        "plan_tables.cc",
        "plan_tables.h",
        "plan_validate.cc",
    ],
    hdrs = ["plan.h"],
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
    srcs = ["description.cc"],
    hdrs = ["description.h"],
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
        "picture.cc",
        "picture_svg.cc",
        "picture_text.cc",
        "sketch.cc",
        "sketch.h",
    ],
    hdrs = ["picture.h"],
    deps = [
        ":layout",
        "//cc/base",
    ],
)

cc_test(
    name = "layout_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":layout",
        ":plan",
        ":tiling",
        "//cc/base:testing",
    ],
)
