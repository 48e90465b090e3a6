"""Finds what would break a program or a peer that was built against an earlier release.

A snapshot is a folder with `shardwise/shardwise.h` (all the headers in one) and `protos.json` (the
messages' descriptors). Each check compares two snapshots and returns its complaints.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from tools.bindgen.declarations import Declarations, Variable
from tools.checks.abi import headers
from tools.setup import cache, conda, debian

BASELINE = cache.CHECKOUT / "tests/abi/baseline"
_HEADER = "shardwise/shardwise.h"
_PROTOS = "protos.json"
_VERSIONS = "symbol_versions.json"

_OLD_CLIENT = """
#include <stdio.h>
#include <shardwise/shardwise.h>

void (*const functions[])(void) = {%s};

int main(void) {
  int32_t major, minor;
  sw_abi_version(&major, &minor);
  printf("the library has ABI %%d.%%d\\n", major, minor);
  return major != SW_ABI_MAJOR || minor < SW_ABI_MINOR;
}
"""


def _complaints(*command: str | Path, cwd: Path | None = None) -> list[str]:
    """Returns the output of a command that fails, and nothing if it succeeds."""
    environment = {**os.environ, "BUF_CACHE_DIR": str(cache.root() / "buf-cache")}
    result = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    output = (result.stdout + result.stderr).strip()
    return [f"{Path(command[0]).name}: {output}"] if result.returncode != 0 else []


def _buf(*arguments: str | Path, cwd: Path) -> list[str]:
    return _complaints(conda.environment("buf") / "bin/buf", *arguments, cwd=cwd)


def snapshot(checkout: Path, into: Path) -> Path:
    """Records the interface of the sources in `checkout`, and returns `into`."""
    (into / _HEADER).parent.mkdir(parents=True, exist_ok=True)
    notice = "/* Recorded by `tools/abi record`. Do not edit. */\n"
    (into / _HEADER).write_text(notice + headers.amalgamate(checkout / "c_api/include/shardwise"))
    with tempfile.TemporaryDirectory() as scratch:
        # Apart from the checkout, where buf would also walk through Bazel's outputs.
        for proto in checkout.glob("proto/**/*.proto"):
            copy = scratch / proto.relative_to(checkout)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(proto.read_bytes())
        if faults := _buf("build", "--exclude-source-info", "-o", _PROTOS, cwd=Path(scratch)):
            raise cache.SetupError(faults[0])
        image = json.loads(Path(scratch, _PROTOS).read_text())
    (into / _PROTOS).write_text(json.dumps(image, indent=1) + "\n")
    return into


def _facts(folder: Path) -> dict[str, str]:
    """Returns what callers rely on, by name. Parameters' names are not part of it."""

    def spell(variable: Variable) -> str:
        array = f"[{variable.length}]" if variable.length else ""
        return f"{'const ' * variable.const}{variable.base}{'*' * variable.stars}{array}"

    found = Declarations([folder / _HEADER])
    facts: dict[str, str] = dict.fromkeys(found.handles, "a handle") | found.aliases
    facts |= {name: str(value) for name, value in found.constants.items()}
    for name, prototype in (found.functions | found.callbacks).items():
        facts[name] = f"{spell(prototype.result)}({', '.join(map(spell, prototype.parameters))})"
    for name, fields in found.structs.items():
        for place, field in enumerate(fields):
            facts[f"{name}.{field.name}"] = f"{spell(field)} in place {place}"
    del facts["SW_ABI_MINOR"]
    return facts


def check_declarations(old: Path, new: Path) -> list[str]:
    """Every function, type, field and constant is still there, and is the same."""
    now = _facts(new)
    return [
        f"{name} was {fact}, and is now {now.get(name, 'gone')}"
        for name, fact in _facts(old).items()
        if now.get(name) != fact
    ]


def _without_new_fields(header: str, old: Path) -> str:
    """Cuts structs to their old length. abidiff's own way to allow growth hides other changes."""
    known = Declarations([old / _HEADER]).structs

    def cut(struct: re.Match[str]) -> str:
        fields = struct[1].split(";")[:-1]
        kept = fields[: len(known.get(struct[2], fields))]
        return f"{{{';'.join(kept)};}} {struct[2]};"

    return re.sub(r"\{([^{}]*)\}\s*(sw_\w+);", cut, header)


def check_abidiff(old: Path, new: Path) -> list[str]:
    """libabigail finds no change in the types and layouts that the compiler gives the headers.

    It reads debug information, so each side is a library of empty functions made from its headers.
    What lies behind the opaque handles thereby stays out of the comparison.
    """
    with tempfile.TemporaryDirectory() as scratch:
        for side, folder in (("old", old), ("new", new)):
            header = _without_new_fields((folder / _HEADER).read_text(), old)
            functions = Declarations([folder / _HEADER]).functions
            stubs = [f"{p.returns} {name}({p.takes}) {{}}" for name, p in functions.items()]
            Path(scratch, "stubs.c").write_text("\n".join([header, *stubs]))
            command = ["gcc", "-g", "-w", "-shared", "-fPIC", "stubs.c", "-o", side]
            if faults := _complaints(*command, cwd=Path(scratch)):
                return faults
        options = ["--no-added-syms", "--no-default-suppression"]
        return _complaints(*debian.abidiff(), *options, "old", "new", cwd=Path(scratch))


def check_protos(old: Path, new: Path) -> list[str]:
    """No message, field or enum value is gone, renumbered or retyped."""
    rules = json.dumps({"version": "v2", "breaking": {"use": ["PACKAGE"]}})
    return _buf("breaking", new / _PROTOS, "--against", old / _PROTOS, "--config", rules, cwd=new)


def check_old_client(old: Path, library: Path) -> list[str]:
    """A C program that was compiled against the old headers finds all their functions."""
    names = Declarations([old / _HEADER]).functions
    with tempfile.TemporaryDirectory() as scratch:
        source, program = Path(scratch, "client.c"), Path(scratch, "client")
        source.write_text(_OLD_CLIENT % ", ".join(f"(void (*)(void)){name}" for name in names))
        link = [str(library), f"-Wl,-z,now,-rpath,{library.parent}"]
        return _complaints("gcc", f"-I{old}", source, *link, "-o", program) or _complaints(program)


def symbol_versions(library: Path) -> dict[str, str]:
    """Returns the version under which it exports each function, such as "1.0"."""
    listing = subprocess.check_output(["readelf", "--dyn-syms", "--wide", library], text=True)
    return dict(sorted(re.findall(r" (sw_\w+)@@SHARDWISE_([\d.]+)", listing)))


def record(library: Path) -> None:
    """Makes this checkout and its built library the baseline."""
    snapshot(cache.CHECKOUT, BASELINE)
    (BASELINE / _VERSIONS).write_text(json.dumps(symbol_versions(library), indent=1) + "\n")


def check_versions(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """Each function keeps its symbol version, and a new one has a version that is not released."""
    return [
        f"{name} has the symbol version {version}, and needs {old.get(name, 'a new one')}; see "
        "c_api/artifacts/exports.lds"
        for name, version in new.items()
        if (version != old[name] if name in old else version in old.values())
    ]


def check(library: Path) -> list[str]:
    """Returns every way in which this checkout and its built library break the baseline."""
    with tempfile.TemporaryDirectory() as scratch:
        new = snapshot(cache.CHECKOUT, Path(scratch))
        checks = (check_declarations, check_abidiff, check_protos)
        faults = [fault for compare in checks for fault in compare(BASELINE, new)]
    released = json.loads((BASELINE / _VERSIONS).read_text())
    faults += check_versions(released, symbol_versions(library))
    return faults + check_old_client(BASELINE, library)
