# Meshes and layouts in the words of JAX and PyTorch.

cc_library(
    name = "interop",
    srcs = [
        "cuts.cc",
        "cuts.h",
        "jax.cc",
        "scanner.cc",
        "scanner.h",
        "torch.cc",
    ],
    hdrs = [
        "jax.h",
        "torch.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//cc/base",
        "//cc/layout",
        "//cc/layout:mesh",
        "//cc/layout:names",
    ],
)
