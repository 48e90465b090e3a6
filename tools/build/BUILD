# Rules and scripts of the build.

exports_files(["static_archive.sh"])

config_setting(
    name = "sanitizer",
    define_values = {"sanitizer": "true"},
    visibility = ["//visibility:public"],
)
