# Floor 3: files and folders, and output that appears whole or not at all.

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
        "//cc/table/...",
        "//tests/...",
        "//tools/...",
    ],
)

cc_library(
    name = "file",
    srcs = [
        "file.cc",
        "path.cc",
        "spill_buffer.cc",
        "staging.cc",
    ],
    hdrs = [
        "file.h",
        "messages.h",
        "path.h",
        "spill_buffer.h",
        "staging.h",
    ],
    deps = [
        "//cc/base",
    ],
)
