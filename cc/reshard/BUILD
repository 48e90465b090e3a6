# Floor 5: reads and writes checkpoints of every format, and converts them by rules.

package(default_visibility = ["//cc/fs:users"])

# Each file of rules, as {"NAME", R"(TEXT)"},
genrule(
    name = "shipped_rules",
    srcs = glob(["rules/data/*.rules"]),
    outs = ["rules/all_shipped_rules.cc"],
    cmd = """{
        echo '#include "cc/reshard/rules/shipped_rules.h"'
        echo 'static constexpr shardwise::ShippedRules kAll[] = {'
        for file in $(SRCS); do
            printf '{"%s", R"rules(%s\\n)rules"},\\n' "$$(basename $$file .rules)" "$$(cat $$file)"
        done
        echo '};'
        echo 'absl::Span<const shardwise::ShippedRules> shardwise::AllShippedRules() { return kAll; }'
    } > $@""",
)

cc_library(
    name = "rules",
    srcs = glob(["rules/*.cc"]) + [":shipped_rules"],
    hdrs = glob(["rules/*.h"]),
    deps = [
        "//cc/base",
        "//cc/formats:json",
        "//cc/formats:shards",
        "//cc/fs:file",
        "//cc/layout:notation",
        "//cc/optim",
    ],
)

# Opens a checkpoint of any format.
cc_library(
    name = "reader",
    srcs = glob(["readers/*.cc"]),
    hdrs = glob(["readers/*.h"]),
    deps = [
        ":rules",
        "//cc/base",
        "//cc/formats:job_folder",
        "//cc/formats:json",
        "//cc/formats:manifest",
        "//cc/formats:npy",
        "//cc/formats:outline",
        "//cc/formats:safetensors",
        "//cc/formats:shards",
        "//cc/formats:source",
        "//cc/formats:torch",
        "//cc/formats:zip",
        "//cc/fs:file",
        "//cc/layout:notation",
    ],
)

# Writes a checkpoint of any format.
cc_library(
    name = "writer",
    srcs = glob(["writers/*.cc"]),
    hdrs = glob(["writers/*.h"]),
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
        "casts.cc",
        "output.cc",
        "output.h",
        "renames.cc",
        "reshard.cc",
    ],
    hdrs = [
        "casts.h",
        "renames.h",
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
        "//cc/kernels/update:cast",
        "//cc/kernels/update:pool",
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
