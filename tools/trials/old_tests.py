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
_PRIVATE = "it uses a private name"
_NEWER = "it expects version 2 of a format to be refused, and that version exists now"
_READ = "it expects a refusal of what is now read"
DIFFERENT = {
    "test_the_c_test_of_release_orders_has_every_type": _PRIVATE,
    "test_misuse_of_any_function_is_survived": _PRIVATE,
    "test_structs_are_laid_out_as_in_c": _PRIVATE,
    "test_the_manifest_is_needed_checked_and_versioned": _NEWER,
    "test_the_stored_position_of_version_1_opens": _NEWER,
    "test_newer_versions_are_refused": _NEWER,
    "test_pickles_are_refused": _READ,
    "test_bad_input_is_named[<lambda>-dtype]": _READ,
    "test_bad_input_is_named[<lambda>-arrays or numbers]": _READ,
    "test_mistakes_are_explained[--mesh tp=2 --rules bert-1-gpt2 and llama]": "BERT has rules now",
    "test_a_hostile_file_is_refused_in_little_memory[twice.safetensors]": (
        "the file has two faults, and the message names the other"
    ),
    "test_what_a_worker_takes_with_it": "a result of 1 MiB is no longer lost with its worker",
    "test_a_dead_parameter_server_ends_the_run_and_it_can_be_resumed": "the run now recovers",
    "test_the_manual_has_every_public_name": "1.0's manual lacks the new names",
}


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
    # Two files import this private name, which is gone. Most of their tests do not use it.
    (old / "conftest.py").write_text(
        "from shardwise._core import library\nlibrary.declared = None\n"
    )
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
    command = ["sh", "-c", "cargo build -q --offline --examples && cargo test -q --offline --tests"]
    status = subprocess.run(command, cwd=crate, env=environment, check=False).returncode
    return ["the crate's tests"] * (status != 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default="e49ba64", help="the old release")
    with sources_of(parser.parse_args().commit) as old:
        failed = run_c(old) + run_python(old, False) + run_python(old, True) + run_rust(old)
    unexplained = [name for name in failed if name not in DIFFERENT]
    for name in failed:
        print(f"{name}: {DIFFERENT.get(name, 'FAILED')}")
    if unexplained:
        raise SystemExit(f"{len(unexplained)} of the old tests fail without a reason")


if __name__ == "__main__":
    main()
