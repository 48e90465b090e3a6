# Floor 3: file formats, and streaming between them.

package(default_visibility = [":users"])

package_group(
    name = "users",
    packages = [
        "//c_api/...",
        "//cc/checkpoint/...",
        "//cc/coordinator/...",
        "//cc/data/...",
        "//cc/remote/...",
        "//cc/server/...",
        "//tests/...",
        "//tools/...",
    ],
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

# Files, folders, and output that appears whole or not at all.
cc_library(
    name = "file",
    srcs = [
        "file.cc",
        "path.cc",
        "staging.cc",
    ],
    hdrs = [
        "endian.h",
        "file.h",
        "limits.h",
        "messages.h",
        "path.h",
        "staging.h",
    ],
    deps = [
        "//cc/base",
    ],
)

cc_library(
    name = "json",
    srcs = [
        "json.cc",
    ],
    hdrs = [
        "json.h",
    ],
    deps = [
        ":file",
        "//cc/base",
        "@json",
    ],
)

# Arrays that are read a region at a time.
cc_library(
    name = "source",
    srcs = [
        "checksum.cc",
        "progress.cc",
        "region.cc",
        "source.cc",
        "stored_array.cc",
    ],
    hdrs = [
        "checksum.h",
        "progress.h",
        "region.h",
        "source.h",
        "stored_array.h",
    ],
    deps = [
        ":file",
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
        ":file",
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
        ":file",
        ":source",
        "//cc/base",
    ],
)

cc_library(
    name = "zip",
    srcs = [
        "zip.cc",
    ],
    hdrs = [
        "zip.h",
    ],
    deps = [
        ":file",
        ":source",
        "//cc/base",
        "@minizip",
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
        ":file",
        ":json",
        ":shards",
        "//cc/base",
    ],
)

cc_library(
    name = "rules",
    srcs = [
        "attention.cc",
        "rules.cc",
        "shipped_rules.cc",
    ],
    hdrs = [
        "attention.h",
        "rules.h",
        "shipped_rules.h",
    ],
    deps = [
        ":file",
        ":json",
        ":shards",
        "//cc/base",
        "//cc/layout:notation",
    ],
)

# Opens a checkpoint of any format.
cc_library(
    name = "reader",
    srcs = [
        "checkpoint.cc",
        "folder_reader.cc",
        "manifest.cc",
        "sharded_reader.cc",
        "single_file.cc",
    ],
    hdrs = [
        "checkpoint.h",
        "folder_reader.h",
        "manifest.h",
        "sharded_reader.h",
        "single_file.h",
    ],
    deps = [
        ":file",
        ":json",
        ":npy",
        ":rules",
        ":safetensors",
        ":shards",
        ":source",
        ":zip",
        "//cc/base",
        "//cc/layout:notation",
    ],
)

# Writes a checkpoint of any format.
cc_library(
    name = "writer",
    srcs = [
        "companions.cc",
        "sharded_writer.cc",
        "whole_writers.cc",
        "writer.cc",
    ],
    hdrs = [
        "companions.h",
        "sharded_writer.h",
        "whole_writers.h",
        "writer.h",
    ],
    deps = [
        ":file",
        ":json",
        ":npy",
        ":reader",
        ":safetensors",
        ":source",
        ":zip",
        "//cc/base",
    ],
)

cc_library(
    name = "reshard",
    srcs = [
        "reshard.cc",
    ],
    hdrs = [
        "reshard.h",
    ],
    deps = [
        ":file",
        ":npy",
        ":reader",
        ":rules",
        ":writer",
        "//cc/base",
        "//cc/layout:plan",
    ],
)

cc_library(
    name = "verify",
    srcs = [
        "verify.cc",
    ],
    hdrs = [
        "verify.h",
    ],
    deps = [
        ":reader",
        "//cc/base",
    ],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        ":file",
        ":source",
        "//cc/base:testing",
        "//cc/layout:notation",
    ],
)

cc_test(
    name = "io_test",
    size = "medium",
    srcs = glob(["*_test.cc"]),
    # faults_test.cc stands between the library and these calls.
    linkopts = ["-Wl,--wrap=pwrite,--wrap=fsync,--wrap=fallocate,--wrap=rename,--wrap=syscall"],
    deps = [
        ":npy",
        ":reshard",
        ":testing",
        ":verify",
    ],
)
