# Floor 3: files, the stores that hold them, and output that appears whole or not at all.

package(default_visibility = [":users"])

# Who may use this package and the two above it, cc/formats and cc/reshard.
package_group(
    name = "users",
    packages = [
        "//c_api/...",
        "//cc/checkpoint/...",
        "//cc/coordinator/...",
        "//cc/data/...",
        "//cc/formats/...",
        "//cc/remote/...",
        "//cc/reshard/...",
        "//cc/server/...",
        "//cc/status/...",
        "//cc/table/...",
        "//tests/...",
        "//tools/...",
    ],
)

cc_library(
    name = "file",
    srcs = glob(
        [
            "*.cc",
            "s3/*.cc",
        ],
        exclude = ["**/*_test.cc"],
    ),
    hdrs = glob(
        [
            "*.h",
            "s3/*.h",
        ],
        exclude = ["testing.h"],
    ),
    linkopts = ["-ldl"],
    deps = [
        "//cc/base",
        "//cc/base:fork",
        "@curl_headers",
        "@expat_headers",
    ],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        ":file",
        "//cc/base:testing",
    ],
)

cc_test(
    name = "fs_test",
    size = "small",
    srcs = glob(["**/*_test.cc"]),
    deps = [":testing"],
)
