# Floor 11: the status of a run, found by a server's address, by a job's folder, or on this machine.

cc_library(
    name = "status",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//c_api:__subpackages__",
        "//tests/fuzz:__pkg__",
    ],
    deps = [
        "//cc/base",
        "//cc/cluster",
        "//cc/coordinator/iterators",
        "//cc/formats:job_folder",
        "//cc/formats:json",
        "//cc/fs:file",
        "//cc/rpc/grpc",
        "//cc/server",
    ],
)
