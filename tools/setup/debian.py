"""Makes a prefix of static, position-independent libraries out of Debian 12's packages.

The packages are unpacked, not installed. Debian compiles its archives for position-independent
executables, and nearly all of that code also links into a shared library whose symbols are local.
The few objects that do not (they use thread-local variables, or the C library's data) are compiled
again from Debian's sources and swapped in. Even one thread-local variable in an executable's form
would have the loader squeeze all of ours into a small reserve, and dlopen could fail.
"""

from __future__ import annotations

import os
import platform
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.setup import cache

_RECIPE = 1  # Raise this when a change below alters the result.
_SOURCES = ("abseil", "protobuf", "re2", "highway", "benchmark", "zlib/bookworm")
_PROTOBUF_STEMS = """descriptor any arena dynamic_message extension_set_heavy map_field message
generated_message_reflection reflection_ops repeated_field repeated_ptr_field text_format
stubs/common wire_format"""
_RE2_STEMS = """bitstate compile dfa mimics_pcre nfa onepass parse prefilter re2 regexp simplify
set tostring"""

# Archive: (source package, include folder, files to compile).
_RECOMPILED = {
    "absl": (
        "abseil",
        ".",
        [
            "absl/base/internal/sysinfo.cc",
            "absl/container/internal/raw_hash_set.cc",
            "absl/random/internal/pool_urbg.cc",
            "absl/strings/cord.cc",
            "absl/strings/internal/cordz_functions.cc",
            "absl/strings/internal/str_format/parser.cc",
            "absl/synchronization/mutex.cc",  # Without NDEBUG, every lock looks for deadlocks.
        ],
    ),
    "protobuf": (
        "protobuf",
        "src",
        [f"src/google/protobuf/{stem}.cc" for stem in _PROTOBUF_STEMS.split()],
    ),
    "re2": ("re2", ".", [f"re2/{stem}.cc" for stem in _RE2_STEMS.split()]),
    "hwy": ("highway", ".", ["hwy/aligned_allocator.cc", "hwy/per_target.cc", "hwy/targets.cc"]),
    # The packaged MiniZip cannot read zip64 entries. The later one in zlib's sources can.
    "minizip": ("zlib", ".", ["contrib/minizip/unzip.c", "contrib/minizip/zip.c"]),
}


def is_host() -> bool:
    """Says whether this system is Debian 12."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return False
    return (release.get("ID"), release.get("VERSION_ID")) == ("debian", "12")


def _private_apt(into: cache.Installation) -> list[str]:
    """Returns apt-get with a state of its own: this system's mirrors, with source packages too."""
    state = into.scratch / "apt"
    for folder in ("sources", "lists/partial", "cache/archives/partial"):
        (state / folder).mkdir(parents=True)
    release = re.compile(r"\s(bookworm|oldstable|stable)(-security|-updates)?(\s|$)")
    lines, stanzas = [], []
    for file in [
        *Path("/etc/apt").glob("sources.list"),
        *Path("/etc/apt/sources.list.d").glob("*"),
    ]:
        if file.suffix == ".list":
            for line in filter(release.search, file.read_text().splitlines()):
                if line.startswith("deb ") and "/debian" in line and " main" in line:
                    lines += [line, line.replace("deb", "deb-src", 1)]
        elif file.suffix == ".sources":
            for stanza in filter(release.search, file.read_text().split("\n\n")):
                if "debian-archive-keyring" in stanza or "Signed-By" not in stanza:
                    stanzas.append(re.sub(r"(?m)^Types:.*$", "Types: deb deb-src", stanza))
    (state / "sources.list").write_text("\n".join(lines) + "\n")
    (state / "sources/debian.sources").write_text("\n\n".join(stanzas) + "\n")
    # The system's hooks would act on the system's state.
    (state / "apt.conf").write_text(
        "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
    )
    options = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "sources",
        "Dir::State::Lists": state / "lists",
        "Dir::Cache": state / "cache",
        "Acquire::Retries": 3,
    }
    return ["apt-get", f"-c={state}/apt.conf", *(f"-o{k}={v}" for k, v in options.items())]


def _unpack(into: cache.Installation, apt: list[str], pins: list[str]) -> None:
    """Unpacks binary packages into scratch/root."""
    into.run(*apt, "update")
    versions = dict(pin.split("=") for pin in pins)
    into.run(*apt, "download", *versions)
    for name, wanted in versions.items():
        (package,) = into.scratch.glob(f"{name}_*.deb")
        found = into.run("dpkg-deb", "--field", package, "Version").strip().rpartition(":")[2]
        if not found.startswith(wanted):
            raise cache.SetupError(f"apt offers {name} {found}, but the build needs {wanted}")
        into.run("dpkg-deb", "--extract", package, "root")


def _unpack_sources(into: cache.Installation, apt: list[str]) -> None:
    into.run(*apt, "source", *_SOURCES)
    for name in (source.partition("/")[0] for source in _SOURCES):
        (unpacked,) = into.scratch.glob(f"{name}-[0-9]*")
        unpacked.rename(into.scratch / name)


def _lay_out(into: cache.Installation) -> None:
    usr = into.scratch / "root/usr"
    triplet = f"{platform.machine()}-linux-gnu"
    (usr / "include").rename(into.path / "include")
    (usr / "lib" / triplet).rename(into.path / "lib")
    # Debian keeps the headers that depend on the processor apart.
    shutil.copytree(into.path / "include" / triplet, into.path / "include", dirs_exist_ok=True)
    (usr / "bin").rename(into.path / "bin")
    (into.path / "src").mkdir()
    (into.scratch / "benchmark/src").rename(into.path / "src/benchmark")
    (into.path / "licenses").mkdir()
    for notice in usr.glob("share/doc/*/copyright"):
        shutil.copy(notice, into.path / "licenses" / notice.parent.name)
    # This package leaves its notice to the one with the shared library.
    shutil.copy(into.scratch / "re2/debian/copyright", into.path / "licenses/libre2-dev")

    # One archive for Abseil, whose parts depend on each other in no useful order.
    parts = sorted(path.name for path in (into.path / "lib").glob("libabsl_*.a"))
    unwanted = re.compile("flags|test|mock|gmock|matchers|leak_check_disable")
    script = [f"addlib {part}" for part in parts if not unwanted.search(part)]
    (into.scratch / "merge").write_text("\n".join(["create libabsl.a", *script, "save", "end\n"]))
    into.run("sh", "-c", 'ar -M < "$0"', into.scratch / "merge", cwd=into.path / "lib")


def _recompile(into: cache.Installation) -> None:
    def compile_one(job: tuple[str, str]) -> tuple[Path, Path]:
        archive, file = job
        package, include, _ = _RECOMPILED[archive]
        # The name that the object has in Debian's archive, so that it takes that one's place.
        name = Path(file).name if archive == "absl" else Path(file).stem
        output = into.scratch / f"{name}.o"
        compiler = ["gcc"] if file.endswith(".c") else ["g++", "-std=c++17"]
        flags = ["-O2", "-DNDEBUG", "-fPIC", "-w", f"-I{include}"]
        into.run(*compiler, *flags, "-c", file, "-o", output, cwd=into.scratch / package)
        return into.path / f"lib/lib{archive}.a", output

    jobs = [(archive, file) for archive, (_, _, files) in _RECOMPILED.items() for file in files]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for archive, output in pool.map(compile_one, jobs):
            into.run("ar", "rcsD", archive, output)


def prefix() -> Path:
    """Returns a folder with bin/protoc, include/, lib/, licenses/ and src/benchmark/."""
    pins = cache.read_pins("libraries.debian.txt")

    def install(into: cache.Installation) -> None:
        cache.progress(f"libraries: fetching {len(pins)} Debian packages")
        apt = _private_apt(into)
        _unpack(into, apt, pins)
        _unpack_sources(into, apt)
        _lay_out(into)
        cache.progress("libraries: compiling position-independent code")
        _recompile(into)

    return cache.ensure("libraries", (_RECIPE, pins, _RECOMPILED, platform.machine()), install)


def _program(name: str, path: str, home: str) -> Path:
    """Returns usr/`path` of pins/`name`.debian.txt on Debian 12, and elsewhere `name` on PATH."""
    if not is_host():
        if program := shutil.which(name):
            return Path(program)
        raise cache.SetupError(f"{name} is not installed; it is part of {home}")
    pins = cache.read_pins(f"{name}.debian.txt")

    def install(into: cache.Installation) -> None:
        _unpack(into, _private_apt(into), pins)
        usr = (into.scratch / "root/usr").rename(into.path / "usr")
        folders = ":".join(str(folder) for folder in usr.glob("lib/*"))
        script = f'#!/bin/sh\nLD_LIBRARY_PATH="{folders}" exec "{usr}/{path}" "$@"\n'
        (into.path / name).write_text(script)
        (into.path / name).chmod(0o755)

    return cache.ensure(name, pins, install) / name


def abidiff() -> Path:
    """Returns libabigail's abidiff."""
    return _program("abidiff", "bin/abidiff", "libabigail")


def clang() -> Path:
    """Returns a clang that has libFuzzer and the sanitizers."""
    return _program("clang", "lib/llvm-16/bin/clang", "LLVM")
