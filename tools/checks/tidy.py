"""clang-tidy, with results remembered by content.

A file's result is stored under a digest of the file, of the project's headers that it includes, of
the configuration and of the dependencies, so checkouts share results and only what changed is
looked at again. Headers are checked through the files that include them.
"""

from __future__ import annotations

import functools
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.setup import cache, libraries

_INCLUDE = re.compile(r'^\s*(?:#\s*include|import)\s+["<]([^">]+)[">]', re.MULTILINE)
_DIAGNOSTIC = re.compile(r"^(?=\S+:\d+:\d+: (?:fatal )?(?:error|warning): )", re.MULTILINE)


@functools.cache
def _includes(file: Path) -> list[Path]:
    names = [re.sub(r"\.pb\.h$", ".proto", name) for name in _INCLUDE.findall(file.read_text())]
    folders = (Path(), Path("c_api/include"), file.parent)
    return [folder / name for name in names for folder in folders if (folder / name).is_file()]


def _closure(file: Path) -> list[Path]:
    found, pending = set(), [file]
    while pending:
        if (current := Path(os.path.normpath(pending.pop()))) not in found:
            found.add(current)
            pending += _includes(current)
    return sorted(found)


def _generated_headers(protos: list[Path]) -> Path:
    prefix = libraries.prefix()

    def generate(into: cache.Installation) -> None:
        options = ["-I.", f"--cpp_out=lite:{into.path}"]
        into.run(prefix / "bin/protoc", *options, *protos, cwd=cache.CHECKOUT)

    inputs = (prefix, [(proto, proto.read_bytes()) for proto in protos])
    return cache.ensure("tidy/protos", inputs, generate, quiet=True)


def _flags(file: Path) -> list[str]:
    prefix = libraries.prefix()
    language = ["-std=c99"] if file.suffix == ".c" else ["-std=c++17"]
    warnings = ["-Wno-everything", "-Wthread-safety"]  # The build reports the others.
    return [
        *language,
        *warnings,
        "-I.",
        "-Ic_api/include",
        f"-isystem{prefix}/include/python3.11",
        *shlex.split((prefix / "bin/flags").read_text()),
    ]


def _module_flags(files: list[Path]) -> list[str]:
    """Parses the common headers once, as a module: clang-tidy cannot write a precompiled header."""
    prefix = libraries.prefix()
    header = (cache.CHECKOUT / "tools/build/common_headers.h").read_bytes()

    def write(into: cache.Installation) -> None:
        (into.path / "common.h").write_bytes(header)
        (into.path / "map").write_text('module common [system] { header "common.h" export * }\n')

    folder = cache.ensure("tidy/module", (prefix, header), write, quiet=True)
    is_test = any('#include "gtest/' in file.read_text() for file in files)
    return [
        "-fmodules",
        "-fno-implicit-module-maps",
        "-fmodules-validate-system-headers",
        f"-fmodule-map-file={folder}/map",
        f"-fmodules-cache-path={folder}/compiled",
        f"-include{folder}/common.h",
        *(["-DSHARDWISE_PRECOMPILE_GTEST"] if is_test else []),
    ]


def _diagnostics(program: Path, file: Path) -> list[str]:
    files = _closure(file)
    flags = _flags(file)
    if file.suffix == ".cc":
        flags += _module_flags(files)
    contents = [(path, path.read_bytes()) for path in [Path(".clang-tidy"), *files]]
    stored = cache.root() / "tidy" / cache.digest(program, flags, file, contents)
    if not stored.exists():
        if protos := [path for path in files if path.suffix == ".proto"]:
            flags.append(f"-isystem{_generated_headers(protos)}")
        command = [str(program), "--quiet", str(file), "--", *flags]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0 and not result.stdout:
            return [f"{file}:1:1: error: clang-tidy failed: {result.stderr}\n"]
        stored.parent.mkdir(exist_ok=True)
        partial = stored.with_suffix(f".{os.getpid()}")
        partial.write_text(result.stdout.replace(f"{cache.CHECKOUT}/", ""))
        partial.replace(stored)
    return [text.removeprefix("./") for text in _DIAGNOSTIC.split(stored.read_text()) if text]


def check(program: Path, files: list[Path]) -> bool:
    """Prints what clang-tidy finds in `files`, given relative to the checkout. True if nothing."""
    # What is in third_party includes gRPC's private headers, which the prefix does not have.
    sources = [f for f in files if f.suffix in (".c", ".cc") and f.parts[0] != "third_party"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(functools.partial(_diagnostics, program), sources)
        found = dict.fromkeys(text for result in results for text in result)
    names = {str(file) for file in files}
    # A file that does not compile has not been checked, wherever the fault lies.
    ours = [t for t in found if t.partition(":")[0] in names or "[clang-diagnostic-error" in t]
    sys.stdout.writelines(ours)
    return not ours
