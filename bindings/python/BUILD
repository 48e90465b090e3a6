load("//tools/build:folder.bzl", "folder")

# The package as it is installed: bazel-bin/bindings/python/package goes on PYTHONPATH.
folder(
    name = "package",
    contents = {
        ":_calls.pyi": "shardwise/",
        ":_native.abi3.so": "shardwise/",
        ":sources": "bindings/python/shardwise/=shardwise/",
        "//c_api:header_files": "shardwise/include/shardwise/",
        "//c_api/artifacts:plugins": "shardwise/lib/",
        "//c_api/artifacts:python/libshardwise.so": "shardwise/lib/",
        "//tools:wheel/shardwise": "shardwise/bin/",
    },
    visibility = ["//visibility:public"],
)

filegroup(
    name = "sources",
    srcs = glob(
        [
            "shardwise/**/*.py",
            "shardwise/**/*.pyi",
            "shardwise/*.typed",
        ],
        exclude = ["shardwise/_calls.pyi"],  # The copy that tools/lint writes.
    ),
)

# The calls into C, and their types. tools/bazel defines $(python).
[genrule(
    name = "generate_" + output,
    srcs = inputs + ["//tools/bindgen:sources"],
    outs = [out],
    cmd = "'$(python)' -B -S -m tools.bindgen {} {} > $@".format(
        output,
        " ".join(["$(locations {})".format(label) for label in inputs]),
    ),
) for output, out, inputs in [
    (
        "c",
        "calls.c",
        ["//c_api:header_files"],
    ),
    (
        "stub",
        "_calls.pyi",
        [
            "//c_api:header_files",
            ":sources",
        ],
    ),
]]

cc_binary(
    name = "_native.abi3.so",
    srcs = glob([
        "native/*.c",
        "native/*.h",
    ]) + [":calls.c"],
    copts = ["-fvisibility=hidden"],
    linkopts = ["-Wl,-rpath,$$ORIGIN/lib"],
    linkshared = True,
    deps = [
        "//c_api/artifacts:shardwise_for_python",
        "//third_party/arrow:c_interface",
        "@dlpack",
        "@numpy_headers",
        "@python_headers",
    ],
)
