"""Which files of the source archives make each static library, and with which flags."""

from __future__ import annotations

import dataclasses
import itertools
import re
from pathlib import Path

from tools.setup import cache

VENDORED = "grpcio/third_party"
PROTOBUF = "grpcio-tools/third_party/protobuf"
HIGHWAY = "numpy/numpy/_core/src/highway"

INCLUDES = [
    "grpcio",
    "grpcio/include",
    "grpcio/src/core/ext/upb-gen",
    "grpcio/src/core/ext/upbdefs-gen",
    *(
        f"{VENDORED}/{name}"
        for name in ("abseil-cpp", "re2", "upb", "utf8_range", "xxhash", "zlib")
    ),
    f"{VENDORED}/address_sorting/include",
    f"{VENDORED}/boringssl-with-bazel/include",
    f"{PROTOBUF}/src",
    HIGHWAY,
]

# gRPC's own switches, for a build without service meshes, load balancers and its own DNS client.
_GRPC_SWITCHES = "ARES=0 MINIMAL_LB_POLICY NO_FILTER_FUSION NO_RLS NO_XDS NO_ZTRACE"
# What those leave unused, what is for other systems, and what logs in to Google's cloud.
_GRPC_UNUSED = """xds alts windows cf_engine iphone msys c_ares /rls/ ring_hash autosharding
weighted_ outlier priority/ round_robin google_c2p google_default
credentials/call/(ext|jwt|oa|iam|gcp) rbac fault_inj gcp_auth stateful ext_proc filter/composite
inproc authorization/(?!grpc_server_authz) v2tov1 httpcli"""
_UPB_MESSAGES = """upb-gen/(google/rpc/status|google/protobuf/|src/proto/grpc/|grpc/(lb|health))
upb-gen/xds/data/orca upbdefs-gen/(google/protobuf/|src/proto/grpc/channelz)"""
_PROTOBUF_LITE = """any_lite arena arena_align arenastring arenaz_sampler extension_set
generated_enum_util generated_message_tctable_lite generated_message_util implicit_weak_message
inlined_string_field io/coded_stream io/io_win32 io/zero_copy_stream io/zero_copy_stream_impl
io/zero_copy_stream_impl_lite map message_lite micro_string parse_context port raw_ptr
repeated_field repeated_ptr_field stubs/common wire_format_lite"""

# Files whose private names clash with a neighbour's. The first kind share a unit with each other.
_APART = """client_channel_filter http2_server_transport /secure_endpoint ev_poll_posix
timer_manager legacy_channel local_transport_security /server bio/socket dsa_asn1 x509_vpm x_x509
handshake_server tls13_client p_mlkem pkcs8_x509 voprf utf8_for_code_point vlog_config randen_detect
/numbers time_zone_posix time/time"""
_ALONE = """load_balanced_call_destination tcp_posix ev_posix ssl_transport_security /dsa ecdsa_asn1
ssl_credential ssl_session tls13_server /err /bcm rsa_crypt"""


def _any_of(patterns: str) -> str:
    return "|".join(patterns.split())


def _ends_in(stems: str, file: Path) -> bool:
    return str(file).endswith(tuple(f"{stem}.cc" for stem in stems.split()))


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Files that are compiled alike, and go into lib`archive`.a."""

    archive: str
    files: list[Path]
    flags: list[str] = dataclasses.field(default_factory=list)
    # Parsing headers is most of the work, so the files are joined into about this many units.
    # With 0, each is compiled alone.
    parts: int = 0

    def units(self) -> list[list[Path]]:
        """Returns the groups of files that are compiled together."""
        alone = [file for file in self.files if not self.parts or _ends_in(_ALONE, file)]
        apart = [file for file in self.files if file not in alone and _ends_in(_APART, file)]
        rest = [file for file in self.files if file not in alone + apart]
        bounds = [len(rest) * i // max(self.parts, 1) for i in range(self.parts + 1)]
        joined = [rest[start:end] for start, end in itertools.pairwise(bounds)]
        return [unit for unit in (*joined, apart, *([file] for file in alone)) if unit]


def recipes(sources: Path, machine: str) -> list[Recipe]:
    """Returns the recipes, the slowest first."""
    listing = (sources / "grpcio/src/python/grpcio/grpc_core_dependencies.py").read_text()
    listed = dict.fromkeys(re.findall(r"'(\S+\.(?:c|cc|S))'", listing))

    def matching(wanted: str, unwanted: str = "$^") -> list[Path]:
        names = (name for name in listed if re.search(wanted, name))
        return [sources / "grpcio" / name for name in names if not re.search(unwanted, name)]

    def named(folder: str, stems: str, suffix: str) -> list[Path]:
        return [sources / folder / (stem + suffix) for stem in stems.split()]

    # Exceptions stay on, though these libraries throw none: the linker may take their copy of a
    # standard template for ours, and without exceptions it would not clean up.
    grpc = [f"-DGRPC_{name}" for name in _GRPC_SWITCHES.split()]
    core = matching(r"^src/core/.*\.cc", _any_of(_GRPC_UNUSED))
    ours = cache.CHECKOUT / "third_party/grpc/internals.cc"
    # Assembly for another processor is empty, so leaving it out only saves time.
    assembly = "x86_64-.*linux|rsaz|adx|poly_rq" if machine == "x86_64" else "armv8-.*linux"
    boringssl = ["-DBORINGSSL_IMPLEMENTATION"]
    return [
        Recipe("grpc", core, grpc, parts=6),
        Recipe("grpc", [ours], [*grpc, "-fno-access-control"]),
        Recipe("ssl", matching(r"^third_party/boringssl.*\.cc"), boringssl, parts=3),
        Recipe("absl", matching("^third_party/abseil-cpp", "_win"), parts=1),
        Recipe(
            "protobuf", named(f"{PROTOBUF}/src/google/protobuf", _PROTOBUF_LITE, ".cc"), parts=1
        ),
        Recipe("protobuf", matching("^third_party/utf8_range")),
        Recipe("grpc", matching(_any_of(_UPB_MESSAGES))),
        Recipe("grpc", matching("^third_party/(upb|address_sorting)")),
        Recipe("ssl", matching(rf"boringssl.*({assembly}).*S$", "test_support")),
        Recipe("hwy", named(f"{HIGHWAY}/hwy", "abort per_target targets", ".cc")),
        Recipe("z", matching("^third_party/zlib"), ["-DHAVE_UNISTD_H"]),
        Recipe("minizip", named(f"{VENDORED}/zlib/contrib/minizip", "ioapi unzip zip", ".c")),
    ]
