# Floor 7: datasets, their readers and iterators, and their stored forms.

package(default_visibility = [
    "//c_api:__subpackages__",
    "//cc/checkpoint:__subpackages__",
    "//cc/coordinator:__subpackages__",
    "//cc/remote:__subpackages__",
    "//cc/server:__subpackages__",
    "//tests/fuzz:__pkg__",
])

cc_library(
    name = "data",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.cc",
            "testing.h",
        ],
    ),
    hdrs = [
        "dataset.h",
        "distribute.h",
        "graph.h",
        "iterator.h",
        "numpy.h",
        "reader.h",
    ],
    deps = [
        "//cc/base",
        "//cc/base:arena_message",
        "//cc/base:fork",
        "//cc/columns",
        "//cc/columns:arrow",
        "//cc/context",
        "//cc/formats:npy",
        "//cc/formats:saveable",
        "//cc/formats:source",
        "//cc/kernels/copy",
        "//cc/values:scopes",
        "//cc/values:variable",
        "//proto/data:dataset_proto",
        "@abseil//absl/numeric:bits",
        "@xxhash",
    ],
)

cc_test(
    name = "data_test",
    size = "small",
    srcs = glob(["*_test.cc"]) + ["testing.h"],
    deps = [
        ":data",
        "//cc/base:testing",
    ],
)
