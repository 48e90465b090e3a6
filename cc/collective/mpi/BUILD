# Groups on MPI, which is loaded at run time through a plug-in.

package(default_visibility = ["//cc/collective:users"])

cc_library(
    name = "mpi",
    srcs = [
        "loader.cc",
        "loader.h",
        "mpi_group.cc",
        "plugin.h",
    ],
    hdrs = ["mpi_group.h"],
    linkopts = ["-ldl"],
    deps = ["//cc/collective:group"],
)

[cc_library(
    name = name,
    srcs = [
        "plugin.cc",
        "plugin.h",
    ],
    copts = ["-fno-exceptions"],
    local_defines = defines,
    visibility = ["//visibility:private"],
    deps = [
        "//cc/base:fork",
        "@mpi_abi",
    ],
    alwayslink = True,
) for name, defines in {
    "for_mpich_abi": ["SHARDWISE_MPICH_ABI"],
    "for_open_mpi_abi": ["SHARDWISE_OPEN_MPI_ABI"],
    "for_standard_abi": [],
}.items()]

cc_binary(
    name = "libshardwise_mpi.so",
    linkopts = [
        "-ldl",
        "-Wl,-z,nodelete",  # MPI and the exit handlers keep pointers into it.
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        ":for_mpich_abi",
        ":for_open_mpi_abi",
        ":for_standard_abi",
    ],
)
