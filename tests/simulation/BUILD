# The coordinator and its servers together, over an in-process network.

cc_library(
    name = "world",
    testonly = True,
    srcs = ["world.cc"],
    hdrs = [
        "seeds.h",
        "world.h",
    ],
    visibility = ["//tests/fuzz:__pkg__"],
    deps = [
        "//cc/base:testing",
        "//cc/coordinator",
        "//cc/rpc:simulation",
        "//cc/server",
    ],
)

cc_test(
    name = "simulation_test",
    size = "medium",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "allocation_test.cc",
            "job_faults_test.cc",
            "job_run.*",
            "scale_test.cc",
            "world.*",
        ],
    ),
    deps = [
        ":world",
        "//cc/exchange",
        "//cc/fs:testing",
        "//cc/reshard",
        "//proto/coordinator:wire",
    ],
)

# By itself, since it replaces operator new.
cc_test(
    name = "allocation_test",
    size = "medium",
    srcs = ["allocation_test.cc"],
    deps = [
        ":world",
        "//cc/exchange",
        "//tests/c/memory:failing_new",
    ],
)

# By itself, since a thousand threads are too many for the sanitizers.
cc_test(
    name = "scale_test",
    size = "medium",
    srcs = ["scale_test.cc"],
    tags = ["no-sanitizer"],
    deps = [":world"],
)

cc_test(
    name = "job_faults_test",
    size = "large",
    srcs = [
        "faults.h",
        "job_faults_test.cc",
        "job_run.cc",
        "job_run.h",
    ],
    deps = [
        ":world",
        "//cc/exchange",
        "//cc/fs:testing",
    ],
)
