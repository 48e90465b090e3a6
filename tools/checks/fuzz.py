"""Builds the fuzz targets with libFuzzer, ASan and UBSan, and runs them."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
from pathlib import Path

from tools.setup import bazel, cache, compiler

_CORPUS = cache.CHECKOUT / "tests/fuzz/corpus"
_FLAGS = ["-max_len=2048", "-timeout=30", "-print_funcs=0", "-print_final_stats=1"]


def _build() -> Path:
    # Outputs of its own, so that it does not undo the build for ASan.
    outputs = bazel.output_base(cache.CHECKOUT / "tests/fuzz")
    links = f"{outputs}-"
    options = ["--config=quiet", "--config=fuzz", "--keep_going"]
    command = [
        *bazel.command(outputs),
        "--max_idle_secs=10",
        "build",
        *options,
        "--experimental_convenience_symlinks=normal",  # The sanitizers turn them off.
        f"--symlink_prefix={links}",
    ]
    if subprocess.run([*command, "//tests/fuzz:fuzzer"], check=False).returncode != 0:
        raise cache.SetupError("cannot build the fuzzer")
    return Path(f"{links}bin/tests/fuzz/fuzzer")


def _run(fuzzer: Path, target: str, seconds: int) -> bool:
    """Goes on from the inputs that earlier runs found. Prints one line, or the fault."""
    folder = cache.root() / "fuzz" / target
    (folder / "found").mkdir(parents=True, exist_ok=True)
    options = [*_FLAGS, f"-max_total_time={seconds}", f"-artifact_prefix={folder}/"]
    log = folder / "log"
    symbolizer = str(compiler.program("llvm-symbolizer"))
    sanitizers = {"ASAN_SYMBOLIZER_PATH": symbolizer, "UBSAN_OPTIONS": "print_stacktrace=1"}
    with log.open("w") as output:
        status = subprocess.run(
            [fuzzer, *options, folder / "found", _CORPUS / target],
            env={**sanitizers, **os.environ, "SHARDWISE_FUZZ_TARGET": target},
            stderr=output,
            check=False,
        ).returncode
    text = log.read_text(errors="replace")
    counted = re.search(r"number_of_executed_units: (\d+)", text)
    if status != 0:
        print(re.split(r"(?m)^#\d+\t.*\n", text)[-1])
    verdict = "no fault" if status == 0 else f"FAILED; see {log}"
    print(f"{target}: {int(counted[1]) if counted else 0:,} inputs, {verdict}", flush=True)
    return status == 0


def main(arguments: list[str]) -> int:
    """Runs the command line."""
    known = sorted(folder.name for folder in _CORPUS.iterdir())
    parser = argparse.ArgumentParser(prog="tools/fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(known)}; by default, all")
    parser.add_argument("--seconds", type=int, default=600, help="for each; 0 only builds")
    options = parser.parse_args(arguments)
    if unknown := set(options.targets) - set(known):
        parser.error(f"there is no target {unknown.pop()}; choose from {', '.join(known)}")
    os.chdir(cache.CHECKOUT)
    fuzzer = _build()
    targets = (options.targets or known) if options.seconds > 0 else []
    failed = [target for target in targets if not _run(fuzzer, target, options.seconds)]
    return int(bool(failed))
