# A fuzz target for each parser, in one program for libFuzzer and one that replays the corpus.

cc_library(
    name = "targets",
    testonly = True,
    srcs = glob(["*_target.cc"]) + [
        "graph_cost.h",
        "laws.cc",
        "proto_edit.cc",
        "proto_edit.h",
    ],
    hdrs = [
        "laws.h",
        "targets.h",
    ],
    # As tests are, except where libFuzzer runs them.
    copts = select({
        ":fuzzing": [],
        "//conditions:default": [
            "-O0",
            "-U_FORTIFY_SOURCE",
        ],
    }),
    data = ["config.json"],
    deps = [
        "//cc/checkpoint",
        "//cc/cluster",
        "//cc/columns",
        "//cc/columns:arrow",
        "//cc/coordinator",
        "//cc/data",
        "//cc/exchange",
        "//cc/formats:npy",
        "//cc/formats:zip",
        "//cc/fs:testing",
        "//cc/kernels/copy",
        "//cc/layout:notation",
        "//cc/layout:wire",
        "//cc/layout/interop",
        "//cc/remote",
        "//cc/reshard:reader",
        "//cc/reshard:verify",
        "//cc/rpc:simulation",
        "//cc/rpc/grpc:packing",
        "//cc/server",
        "//cc/status",
        "//proto/data:dataset_proto",
        "//tests/simulation:world",
        "@abseil//absl/cleanup",
    ],
)

config_setting(
    name = "fuzzing",
    define_values = {"fuzzing": "true"},
)

# Needs clang: see tools/fuzz.
cc_binary(
    name = "fuzzer",
    testonly = True,
    srcs = ["fuzzer.cc"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [":targets"],
)

cc_test(
    name = "corpus_test",
    size = "small",
    srcs = ["corpus_test.cc"],
    data = glob(["corpus/**"]),
    deps = [
        ":targets",
        "//cc/base:testing",
        "//tests/simulation:world",
    ],
)
