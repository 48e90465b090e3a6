# Floor 4: file formats, and arrays that are read from them a region at a time.

package(default_visibility = ["//cc/fs:users"])

# What all the formats share.
cc_library(
    name = "common",
    hdrs = [
        "endian.h",
        "limits.h",
    ],
    deps = ["//cc/fs:file"],
)

# Something whose state is a few opaque bytes.
cc_library(
    name = "saveable",
    hdrs = [
        "saveable.h",
    ],
    deps = [
        "//cc/base",
    ],
)

cc_library(
    name = "json",
    srcs = [
        "json.cc",
        "json_writer.cc",
    ],
    hdrs = [
        "json.h",
        "json_writer.h",
    ],
    deps = [
        ":common",
        "//cc/base",
        "@abseil//absl/cleanup",
        "@json",
    ],
)

# Arrays that are read a region at a time.
cc_library(
    name = "source",
    srcs = [
        "checksum.cc",
        "patched_source.cc",
        "progress.cc",
        "region.cc",
        "source.cc",
        "stored_array.cc",
    ],
    hdrs = [
        "checksum.h",
        "patched_source.h",
        "progress.h",
        "region.h",
        "source.h",
        "stored_array.h",
    ],
    deps = [
        ":common",
        "//cc/base",
        "//cc/kernels/copy",
        "@xxhash",
    ],
)

cc_library(
    name = "shards",
    srcs = [
        "shards.cc",
    ],
    hdrs = [
        "array.h",
        "shards.h",
    ],
    deps = [
        ":common",
        ":source",
        "//cc/base",
        "//cc/layout",
        "//cc/layout:plan",
        "//cc/layout:tiling",
    ],
)

cc_library(
    name = "npy",
    srcs = [
        "npy.cc",
    ],
    hdrs = [
        "npy.h",
    ],
    deps = [
        ":common",
        ":source",
        "//cc/base",
    ],
)

cc_library(
    name = "zip",
    srcs = [
        "crc32.cc",
        "zip.cc",
    ],
    hdrs = [
        "crc32.h",
        "zip.h",
    ],
    deps = [
        ":common",
        ":source",
        "//cc/base",
        "@highway",
        "@minizip",
        "@zlib",
    ],
)

cc_library(
    name = "safetensors",
    srcs = [
        "safetensors.cc",
    ],
    hdrs = [
        "safetensors.h",
    ],
    deps = [
        ":common",
        ":json",
        ":shards",
        "//cc/base",
    ],
)

cc_library(
    name = "manifest",
    srcs = [
        "manifest.cc",
        "shard_table.cc",
    ],
    hdrs = [
        "manifest.h",
        "shard_table.h",
    ],
    deps = [
        ":json",
        ":shards",
        "//cc/layout:notation",
    ],
)

cc_library(
    name = "job_folder",
    srcs = ["job_folder.cc"],
    hdrs = ["job_folder.h"],
    deps = [
        ":source",
        "//cc/base",
        "//cc/fs:file",
        "//proto/job",
    ],
)

# The containers of a saved state, and the kinds of its leaves.
cc_library(
    name = "outline",
    srcs = ["outline.cc"],
    hdrs = ["outline.h"],
    deps = [":json"],
)

# PyTorch's files, with their pickles read as data.
cc_library(
    name = "torch",
    srcs = [
        "pickle.cc",
        "torch_archive.cc",
    ],
    hdrs = [
        "pickle.h",
        "torch_archive.h",
    ],
    deps = [
        ":outline",
        ":shards",
        ":zip",
    ],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        ":common",
        ":source",
        "//cc/base:testing",
        "//cc/layout:notation",
    ],
)

cc_test(
    name = "formats_test",
    size = "medium",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":json",
        ":npy",
        ":shards",
        ":testing",
        ":zip",
        "//cc/kernels/copy:testing",
        "@zlib",
    ],
)
