# What ThreadSanitizer runs: the code that threads share, short of gRPC, whose locks it cannot see.
test_suite(
    name = "threaded",
    tests = [
        "//cc/base:base_test",
        "//cc/collective:collective_test",
        "//cc/data:data_test",
        "//cc/remote:remote_test",
        "//cc/rpc/shared:shared_test",
        "//cc/server/ps:ps_test",
        "//cc/table:table_test",
        "//cc/tpu:tpu_test",
        "//cc/values:values_test",
        "//tests/simulation:simulation_test",
    ],
)
