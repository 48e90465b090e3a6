"""Runs the C tests, the kernels' comparisons and the wheel on other platforms, from x86-64.

    tools/python -m tools.trials.platforms [glibc] [aarch64]

`glibc` runs them in a root folder whose only system libraries are those of glibc 2.28. `aarch64`
cross-compiles them, which is a whole build, and runs them under qemu on the same glibc.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.setup import bazel, cache, compiler, conda

TESTS = [
    "//tests/c/...",
    "//cc/kernels/...",
    "//cc/optim/...",
    "//cc/table/...",
    "//cc/formats/...",
]
BITS = cache.CHECKOUT / "tools/trials/bits.py"
GLIBC_VERSION = "import os; print(os.uname().machine, os.confstr('CS_GNU_LIBC_VERSION'))"


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, env={**os.environ, "PYTHONPATH": ""}, text=True)


def on_old_glibc() -> list[str]:
    """Returns the words that go before a command."""
    words: list[str | Path] = [conda.environment("bubblewrap") / "bin/bwrap", "--unshare-net"]
    words += [
        "--ro-bind",
        compiler.sysroot() / "lib64",
        "/lib64",
        "--proc",
        "/proc",
        "--dev",
        "/dev",
    ]
    for folder in (tempfile.gettempdir(), cache.root(), cache.CHECKOUT):
        words += ["--bind", folder, folder]
    return list(map(str, words))


def under_qemu() -> list[str]:
    qemu = conda.environment("qemu") / "bin/qemu-execve-aarch64"
    return ["env", f"QEMU_LD_PREFIX={compiler.sysroot()}", f"QEMU_EXECVE={qemu}", str(qemu)]


def run_tests(runner: list[str], *options: str) -> None:
    command = [*bazel.command(), "test", "--config=quiet", "--keep_going", *options, *TESTS]
    command += [f"--run_under={shlex.join(runner)}", "--experimental_convenience_symlinks=ignore"]
    subprocess.run(command, cwd=cache.CHECKOUT, check=True)


def run_wheel(runner: list[str], expected_bits: str) -> None:
    python = conda.environment("platforms", compiler.machine()) / "bin/python"
    with tempfile.TemporaryDirectory() as scratch:
        pip = [sys.executable, "-m", "pip", "--quiet"]
        output_of(*pip, "wheel", "--no-deps", f"--wheel-dir={scratch}", cache.CHECKOUT)
        (wheel,) = Path(scratch).glob("*.whl")
        audit = " ".join(output_of(sys.executable, "-m", "auditwheel", "show", wheel).split())
        print(audit.partition(". ")[0], flush=True)
        target = [f"--platform=manylinux_2_{n}_{compiler.machine()}" for n in (17, 27, 28)]
        target += ["--python-version=3.13", "--only-binary=:all:", f"--target={scratch}/site"]
        output_of(*pip, "install", *target, wheel)

        def run(*arguments: str | Path) -> str:
            # NumPy needs a zlib and a C++ runtime, which Python's folder has.
            paths = [f"PYTHONPATH={scratch}/site", f"LD_LIBRARY_PATH={python.parents[1]}/lib"]
            command = ["env", f"--chdir={scratch}", *paths, *runner]
            return output_of(*command, *arguments)

        print("running on", run(python, "-c", GLIBC_VERSION), end="")
        report = json.loads(
            run(
                f"{scratch}/site/shardwise/bin/shardwise",
                "train",
                "--json",
                "--out",
                "run",
                "--replicas",
                "2",
            )
        )
        print("a cluster trained to an accuracy of", report["test_accuracy"])
        if report["test_accuracy"] < 0.95:
            raise SystemExit("that is too low")
        if different := set(run(python, BITS).splitlines()) ^ set(expected_bits.splitlines()):
            raise SystemExit("\n".join(["these results differ:", *sorted(different)]))
        print(f"all {len(expected_bits.splitlines())} results have this machine's bits", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platforms", nargs="*", help="glibc or aarch64; by default, both")
    platforms = parser.parse_args().platforms or ["glibc", "aarch64"]
    if unknown := set(platforms) - {"glibc", "aarch64"}:
        parser.error(f"there is no platform {unknown.pop()}")
    bits = subprocess.check_output([sys.executable, BITS], text=True)
    if "glibc" in platforms:
        run_tests(on_old_glibc())
        run_wheel(on_old_glibc(), bits)
    if "aarch64" in platforms:
        os.environ["SHARDWISE_MACHINE"] = "aarch64"
        run_tests(under_qemu(), "--test_timeout=3600")
        run_wheel(under_qemu(), bits)


if __name__ == "__main__":
    main()
