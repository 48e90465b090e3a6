"""C++ code for Protobuf messages."""

def sw_proto_library(name, srcs, deps = [], visibility = None):
    """A cc_library of the messages in `srcs`: a/b.proto is included as "a/b.pb.h".

    Args:
      name: the name of the library.
      srcs: .proto files of this package, which import others by their path from the root.
      deps: the sw_proto_library targets that they import.
      visibility: who may depend on it.
    """
    headers = [src.removesuffix(".proto") + ".pb.h" for src in srcs]
    sources = [src.removesuffix(".proto") + ".pb.cc" for src in srcs]
    labels = [native.package_relative_label(dep) for dep in deps]
    native.filegroup(
        name = name + "_files",
        srcs = srcs + [label.same_package_label(label.name + "_files") for label in labels],
        visibility = ["//visibility:public"],
    )
    native.genrule(
        name = name + "_protoc",
        srcs = depset(srcs + [name + "_files"]).to_list(),
        outs = headers + sources,
        cmd = "$(location @protobuf//:protoc) -I. --fatal_warnings --cpp_out=lite:$(GENDIR) " +
              " ".join(["$(location {})".format(src) for src in srcs]),
        tools = ["@protobuf//:protoc"],
    )
    native.cc_library(
        name = name,
        srcs = sources,
        hdrs = headers,
        visibility = visibility,
        deps = deps + ["@protobuf"],
    )
