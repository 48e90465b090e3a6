# Floor 3: the back end of PJRT devices. Plug-ins are loaded at run time.

package(default_visibility = [":users"])

package_group(
    name = "users",
    packages = [
        "//c_api/...",
        "//cc/tpu/...",
    ],
)

cc_library(
    name = "client",
    srcs = [
        "call.h",
        "client.cc",
        "client_launch.cc",
    ],
    hdrs = [
        "client.h",
        "types.h",
    ],
    deps = [
        "//cc/base",
        "//cc/base:fork",
        "//cc/kernels/copy",
        "//proto/pjrt",
        "@abseil//absl/cleanup",
        "@pjrt",
    ],
)

cc_library(
    name = "device_storage",
    srcs = [
        "assemble.cc",
        "device_storage.cc",
        "lowering.cc",
        "lowering.h",
        "stablehlo.cc",
        "stablehlo.h",
    ],
    hdrs = ["device_storage.h"],
    deps = [
        ":client",
        "//cc/device:backend",
        "//cc/kernels/copy",
        "//cc/layout:device_name",
        "@abseil//absl/numeric:bits",
    ],
)

cc_library(
    name = "plugin",
    srcs = ["plugin.cc"],
    hdrs = ["plugin.h"],
    linkopts = ["-ldl"],
    deps = [":device_storage"],
)

cc_test(
    name = "pjrt_test",
    size = "small",
    srcs = ["pjrt_test.cc"],
    deps = [
        ":plugin",
        "//cc/base:testing",
        "@pjrt",
    ],
)
