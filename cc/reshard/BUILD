# Floor 5: reads and writes checkpoints of every format, and converts them by rules.

package(default_visibility = ["//cc/fs:users"])

cc_library(
    name = "rules",
    srcs = [
        "rules/attention.cc",
        "rules/rules.cc",
        "rules/shipped_rules.cc",
    ],
    hdrs = [
        "rules/attention.h",
        "rules/rules.h",
        "rules/shipped_rules.h",
    ],
    deps = [
        "//cc/base",
        "//cc/formats:json",
        "//cc/formats:shards",
        "//cc/fs:file",
        "//cc/layout:notation",
    ],
)

# Opens a checkpoint of any format.
cc_library(
    name = "reader",
    srcs = [
        "readers/checkpoint.cc",
        "readers/folder_reader.cc",
        "readers/sharded_reader.cc",
        "readers/single_file.cc",
    ],
    hdrs = [
        "readers/checkpoint.h",
        "readers/folder_reader.h",
        "readers/sharded_reader.h",
        "readers/single_file.h",
    ],
    deps = [
        ":rules",
        "//cc/base",
        "//cc/formats:json",
        "//cc/formats:manifest",
        "//cc/formats:npy",
        "//cc/formats:safetensors",
        "//cc/formats:shards",
        "//cc/formats:source",
        "//cc/formats:zip",
        "//cc/fs:file",
        "//cc/layout:notation",
    ],
)

# Writes a checkpoint of any format.
cc_library(
    name = "writer",
    srcs = [
        "writers/companions.cc",
        "writers/sharded_writer.cc",
        "writers/whole_writers.cc",
        "writers/writer.cc",
    ],
    hdrs = [
        "writers/companions.h",
        "writers/sharded_writer.h",
        "writers/whole_writers.h",
        "writers/writer.h",
    ],
    deps = [
        ":reader",
        "//cc/base",
        "//cc/formats:json",
        "//cc/formats:npy",
        "//cc/formats:safetensors",
        "//cc/formats:source",
        "//cc/formats:zip",
        "//cc/fs:file",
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
        ":reader",
        ":rules",
        ":writer",
        "//cc/base",
        "//cc/formats:json",
        "//cc/formats:npy",
        "//cc/fs:file",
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

cc_test(
    name = "reshard_test",
    size = "medium",
    srcs = glob(["*_test.cc"]),
    # faults_test.cc stands between the library and these calls.
    linkopts = ["-Wl,--wrap=pwrite,--wrap=fsync,--wrap=fallocate,--wrap=rename,--wrap=syscall"],
    deps = [
        ":reshard",
        ":verify",
        "//cc/formats:npy",
        "//cc/formats:testing",
    ],
)
