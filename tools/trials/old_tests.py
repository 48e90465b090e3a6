"""Runs the tests, examples and tours of release 1.0, unchanged, on this checkout's library.

tools/python -m tools.trials.old_tests [--commit e49ba64]
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import shardwise as sw
from tools.setup import cache, libraries, python, toolchains
from tools.trials.releases import sources_of

# These are about 1.0's own build, manual and benchmarks.
NOT_OF_THE_LIBRARY = ["tests/python/shipping", "tests/python/compare"]
# It links 1.0's objects, to replace their operator new.
NOT_THROUGH_THE_LIBRARY = ["out_of_memory_test.c"]
# The tests that must differ, and why.
DIFFERENT: dict[str, str] = {}


def run_c(old: Path) -> list[str]:
    """Compiles each against its own headers. Returns those that fail."""
    library = Path(sw.library_path())
    flags = ["-I.", "-Ic_api/include", str(library), f"-Wl,-rpath,{library.parent}", "-pthread"]
    flags += ["-idirafter", str(libraries.prefix() / "include")]  # For DLPack's header.
    programs = [*sorted(old.glob("tests/c/*/*_test.c")), old / "examples/data_parallel.c"]
    failed = []
    for source in (one for one in programs if one.name not in NOT_THROUGH_THE_LIBRARY):
        with tempfile.TemporaryDirectory() as scratch:
            program = f"{scratch}/program"
            subprocess.run(["cc", source, *flags, "-lm", "-o", program], cwd=old, check=True)
            environment = {**os.environ, "TEST_TMPDIR": scratch}
            status = subprocess.run([program], cwd=old, env=environment, check=False).returncode
        print(f"{source.name}: {'failed' if status else 'passed'}", flush=True)
        failed += [source.name] * (status != 0)
    return failed


def run_python(old: Path, frameworks: bool) -> list[str]:
    """These also run 1.0's crate, and its tours in Go, Java and Node, on the new library."""
    interpreter, environment = python.command(frameworks=frameworks, build=False)
    options = [
        "-q",
        "-m",
        "frameworks" if frameworks else "not frameworks",
        "--junitxml=report.xml",
    ]
    options += [f"--ignore={folder}" for folder in NOT_OF_THE_LIBRARY]
    subprocess.run([interpreter, "-m", "pytest", *options], cwd=old, env=environment, check=False)
    cases = ElementTree.parse(old / "report.xml").iter("testcase")
    return [
        case.attrib["name"]
        for case in cases
        if case.find("failure") is not None or case.find("error") is not None
    ]


def run_rust(old: Path) -> list[str]:
    """Builds and runs 1.0's tests and examples with this checkout's crate."""
    crate = old / "bindings/rust"
    shutil.rmtree(crate / "src")
    shutil.copytree(cache.CHECKOUT / "bindings/rust/src", crate / "src", copy_function=shutil.copy)
    environment = {**toolchains.environment("rust"), "SHARDWISE_LIBRARY": sw.library_path()}
    environment["CARGO_TARGET_DIR"] = str(old / "target")
    command = ["cargo", "test", "--quiet", "--offline", "--tests", "--examples"]
    status = subprocess.run(command, cwd=crate, env=environment, check=False).returncode
    return ["the crate's tests"] * (status != 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default="e49ba64", help="the old release")
    with sources_of(parser.parse_args().commit) as old:
        failed = run_c(old) + run_python(old, False) + run_python(old, True) + run_rust(old)
    unexplained = [name for name in failed if name.partition("[")[0] not in DIFFERENT]
    for name in failed:
        print(f"{name}: {DIFFERENT.get(name.partition('[')[0], 'FAILED')}")
    if unexplained:
        raise SystemExit(f"{len(unexplained)} of the old tests fail without a reason")


if __name__ == "__main__":
    main()
