"""Uses an installation from outside the checkout, in each documented way."""

import json
import re
import shutil
from pathlib import Path

import manual
import pytest
from commands import dynamic_entries, run

import shardwise as sw
from tools.setup import bazel, compiler, conda

pytestmark = pytest.mark.timeout(1800)

EXPECTED = "x=2 survives the wire\n"
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|pthread)\.so\.\d|ld-linux.*")


@pytest.fixture
def client(tmp_path):
    return shutil.copytree(Path(__file__).parent / "client", tmp_path / "client")


def pkg_config(prefix, *options):
    path = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    return run("pkg-config", *options, "shardwise", env=path).split()


def link_flags(prefix, library):
    if library == "static":
        archive = str(prefix / "lib/libshardwise.a")
        flags = pkg_config(prefix, "--cflags", "--static", "--libs")
        return [archive if flag == "-lshardwise" else flag for flag in flags]
    return [*pkg_config(prefix, "--cflags", "--libs"), f"-Wl,-rpath,{prefix}/lib"]


@pytest.fixture(params=["shardwise", "static"])
def library(request):
    return request.param


def check_client(program, library):
    assert run(program) == EXPECTED
    assert ("libshardwise.so.1" in dynamic_entries(program, "NEEDED")) == (library != "static")


def test_the_tool_trains(prefix, tmp_path):
    report = run(prefix / "bin/shardwise", "train", "--json", cwd=tmp_path)
    assert json.loads(report)["test_accuracy"] >= 0.95


def test_every_part_has_one_version(prefix, checkout):
    assert f'\nversion = "{sw.__version__}"' in (checkout / "bindings/rust/Cargo.toml").read_text()
    assert pkg_config(prefix, "--modversion") == [sw.__version__]
    assert (prefix / "lib/libshardwise.so").resolve().name == f"libshardwise.so.{sw.__version__}"
    assert dynamic_entries(prefix / "lib/libshardwise.so", "SONAME") == ["libshardwise.so.1"]


def test_each_notice_that_is_listed_is_there(prefix):
    notices = prefix / "share/doc/shardwise/notices"
    listed = set(re.findall(r"(?m)`(\w+)` \|$", (notices / "NOTICE.md").read_text()))
    assert listed == {file.name for file in notices.iterdir()} - {"NOTICE.md"}
    assert "Apache License" in (notices.parent / "LICENSE").read_text()


def test_pkg_config(prefix, client, library):
    run("gcc", "-std=c99", "main.c", *link_flags(prefix, library), cwd=client)
    check_client(client / "a.out", library)


def test_cmake(prefix, client, library):
    if not shutil.which("cmake"):
        pytest.skip("cmake is not installed")
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DWANTED_VERSION={sw.__version__}"]
    run("cmake", "-B", "build", *settings, f"-DLIBRARY={library}", cwd=client)
    run("cmake", "--build", "build", cwd=client)
    check_client(client / "build/client", library)


def test_a_program_with_its_own_protobuf(checkout, prefix, client, library):
    theirs = conda.environment("headers")  # The same version, so it has the same names.
    run(theirs / "bin/protoc", f"-I{checkout}", f"--cpp_out={client}", "proto/layout/layout.proto")
    run("gcc", "-c", "main.c", f"-I{prefix}/include", cwd=client)
    sources = ["proto/layout/layout.pb.cc", "own_protobuf.cc", "main.o"]
    own = ["-I.", f"-I{theirs}/include", f"-L{theirs}/lib", f"-Wl,-rpath,{theirs}/lib"]
    own += ["-Wl,--copy-dt-needed-entries", "-lprotobuf"]
    # -rdynamic offers the program's Protobuf to the shared library, which must not take it.
    run("g++", "-rdynamic", *sources, *own, *link_flags(prefix, library), cwd=client)
    assert run(client / "a.out") == "own protobuf\n" + EXPECTED


def test_another_bazel_workspace(checkout, prefix, client):
    blocks = manual.blocks_of(checkout / "docs/install.md")
    workspace, build = (block.text for block in blocks if block.language == "starlark")
    workspace = workspace.replace("/home/me/opt/shardwise", str(prefix))
    # Bazel would download its rule sets; the test lends it our local ones.
    shutil.copy(checkout / "third_party/builtin_rules.bzl", client)
    offline = 'load("//:builtin_rules.bzl", "builtin_rule_sets")\nbuiltin_rule_sets()\n'
    (client / "WORKSPACE").write_text(offline + workspace)
    static = build.replace('"client"', '"static"').replace("//:shardwise", "//:static")
    (client / "BUILD").write_text(build + static)
    (client / ".bazelrc").write_text("build --noenable_bzlmod --spawn_strategy=local\n")
    with bazel.build_once(client, "//:client", "//:static") as outputs:
        check_client(outputs / "client", "shardwise")
        check_client(outputs / "static", "static")


def declared_functions(prefix):
    text = run("gcc", "-E", "-P", f"-I{prefix}/include", prefix / "include/shardwise/shardwise.h")
    return set(re.findall(r'visibility\("default"\)\)\)[^;(]*?(\w+)\(', text))


def test_the_shared_library_exports_what_the_headers_declare(prefix):
    rows = run("nm", "-Dg", "--defined-only", prefix / "lib/libshardwise.so").splitlines()
    exported = {row.split()[2].partition("@")[0] for row in rows if row.split()[1] != "A"}
    assert exported == declared_functions(prefix)
    assert all(name.startswith("sw_") for name in exported)


def test_the_archive_exports_what_the_headers_declare(prefix):
    rows = run("nm", "--extern-only", "--defined-only", prefix / "lib/libshardwise.a").splitlines()
    names = {row.split()[2] for row in rows if len(row.split()) == 3}
    assert {name for name in names if not name.endswith(".shardwise")} == declared_functions(prefix)


def test_the_libraries_need_only_the_c_library(prefix):
    needed = {name for file in prefix.glob("lib/*.so") for name in dynamic_entries(file, "NEEDED")}
    assert "libc.so.6" in needed
    assert [name for name in needed if not SYSTEM_LIBRARIES.fullmatch(name)] == []


def test_nothing_needs_a_glibc_after_2_28(prefix):
    for file in [prefix / "bin/shardwise", *prefix.glob("lib/*.so")]:
        minors = re.findall(r"GLIBC_2\.(\d+)", run("readelf", "--version-info", file))
        assert max(map(int, minors)) <= 28, file


def test_the_archive_needs_only_glibc_2_28(prefix, client):
    flags = [*compiler.flags(), "-fuse-ld=lld", "-static-libgcc", *link_flags(prefix, "static")]
    run(compiler.clang(), "main.c", *flags, cwd=client)
    check_client(client / "a.out", "static")


def test_the_library_loads_however_many_thread_locals_its_host_has(prefix):
    assert "STATIC_TLS" not in run("readelf", "--dynamic", prefix / "lib/libshardwise.so")


@pytest.mark.parametrize("language", [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]])
def test_each_header_stands_alone(prefix, language):
    strict = ["-pedantic-errors", "-Wall", "-Wextra", "-Wpadded", "-Werror", "-fsyntax-only"]
    run("gcc", *language, *strict, f"-I{prefix}/include", *prefix.glob("include/shardwise/*.h"))
