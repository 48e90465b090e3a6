# The C ABI as files: the shared library and the static archive.

load("//tools/build:static_archive.bzl", "static_archive")

package(default_visibility = ["//visibility:public"])

# Link this to use libshardwise.so.1, as a program outside the project would.
cc_library(
    name = "shardwise",
    srcs = [":libshardwise.so.1"],
    deps = ["//c_api:headers"],
)

# The same for the Python package. A wheel cannot hold a symbolic link, so there the library's
# soname is its plain name.
cc_library(
    name = "shardwise_for_python",
    srcs = [":python/libshardwise.so"],
    visibility = [
        "//bindings/python:__subpackages__",
        "//tools:__pkg__",
    ],
    deps = ["//c_api:headers"],
)

[cc_binary(
    name = name,
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-Wl,-soname," + name.rpartition("/")[2],
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-z,start-stop-visibility=hidden",
        "-Wl,-z,nodelete",  # Its threads outlive dlclose.
    ] + select({
        "//tools/build:sanitizer": [],
        "//conditions:default": ["-Wl,-z,defs"],
    }),
    linkshared = True,
    deps = ["//c_api"],
) for name in [
    "libshardwise.so.1",
    "python/libshardwise.so",
]]

# For dlopen and for -lshardwise.
genrule(
    name = "plain_name",
    srcs = [":libshardwise.so.1"],
    outs = ["libshardwise.so"],
    cmd = "cp $< $@",
)

static_archive(
    name = "static",
    out = "libshardwise.a",
    exports = "sw_*",
    deps = ["//c_api"],
)

# Libraries that libshardwise.so looks for in its own folder.
filegroup(
    name = "plugins",
    srcs = ["//cc/collective/mpi:libshardwise_mpi.so"],
)
