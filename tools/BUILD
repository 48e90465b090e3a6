package(default_visibility = ["//visibility:public"])

# The command line, and its twin for the Python package. Both are installed beside ../lib.
[cc_binary(
    name = name,
    linkopts = ["-Wl,-rpath,$$ORIGIN/../lib"],
    deps = [
        library,
        "//tools/cli:main",
    ],
) for name, library in {
    "shardwise": "//c_api/artifacts:shardwise",
    "wheel/shardwise": "//c_api/artifacts:shardwise_for_python",
}.items()]

sh_binary(
    name = "install",
    srcs = ["//tools/package:install.sh"],
    args = [
        "$(rootpath //tools/package:tree)",
        "$(rootpath //cc/base:version.h)",
    ],
    data = [
        "//cc/base:version.h",
        "//tools/package:tree",
    ],
)
