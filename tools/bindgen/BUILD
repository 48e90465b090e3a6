# The generator of the Python package's calls into C.

filegroup(
    name = "sources",
    srcs = glob(["*.py"]),
    visibility = ["//bindings/python:__pkg__"],
)
