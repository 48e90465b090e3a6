load("//tools/build:folder.bzl", "folder")

exports_files(["install.sh"])

# What install.sh copies.
folder(
    name = "tree",
    contents = {
        "shardwise-config-version.cmake": "lib/cmake/shardwise/",
        "shardwise-config.cmake": "lib/cmake/shardwise/",
        "shardwise.pc": "lib/pkgconfig/",
        "//:LICENSE": "share/doc/shardwise/",
        "//c_api:header_files": "include/shardwise/",
        "//c_api/artifacts:libshardwise.a": "lib/",
        "//c_api/artifacts:libshardwise.so.1": "lib/",
        "//c_api/artifacts:plugins": "lib/",
        "//third_party:notices": "share/doc/shardwise/",
        "//tools:shardwise": "bin/",
    },
    visibility = ["//visibility:public"],
)
