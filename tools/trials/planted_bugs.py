"""Plants bugs in a copy of the source, one at a time, and checks that the simulation finds each.

tools/python --no-build -m tools.trials.planted_bugs [WORDS OF A BUG]
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
TARGET = "//tests/simulation:job_faults_test"


class Bug(NamedTuple):
    what: str
    file: str
    right: str
    wrong: str


BUGS = [
    Bug(
        "an attempt commits though a copy was added after it was staged",
        "cc/coordinator/scheduling/scheduler.cc",
        "done.placement() != log_.placement()",
        "false",
    ),
    Bug(
        "a copy is taken out without closing the gate",
        "cc/coordinator/commits/catalog.cc",
        "++copies_lost_;\n    log_.CloseGate();",
        "++copies_lost_;",
    ),
    Bug(
        "a takeover counts a commit's elements, but does not complete it",
        "cc/coordinator/takeover.cc",
        "adoption.commits[note.entry()] = note.attempt();",
        "",
    ),
    Bug(
        "a record leaves out the commits that are unanswered",
        "cc/coordinator/job/job_state.cc",
        ": log_.Unanswered())",
        ": std::map<uint64_t, uint64_t>())",
    ),
    Bug(
        "a copy that is being filled applies commits at once",
        "cc/server/ps/parameter_server.cc",
        "fills_.Defer(job);",
        "",
    ),
    Bug(
        "a record is written without create-if-absent",
        "cc/coordinator/job/records.cc",
        'if_absent.if_version = "";',
        "",
    ),
    Bug(
        "a server takes back an old coordinator of its job",
        "cc/server/session/epochs.cc",
        "hello.job_epoch() > job_epoch_",
        "hello.job_epoch() > 0",
    ),
    Bug(
        "an increment misses rows that have changed",
        "cc/server/ps/shard_store.cc",
        "row * row_bytes < end; ++row",
        "(row + 1) * row_bytes < end; ++row",
    ),
]


def finding(copy: Path, seeds: int) -> str | None:
    """Returns the first test that fails, or None. With 0 seeds it is the short run."""
    flags = ["--test_arg=--gtest_fail_fast", "--test_output=errors", "--test_timeout=3600"]
    flags += [f"--test_env=SHARDWISE_SEEDS={seeds}"] * (seeds > 0)
    command = [str(copy / "tools/bazel"), "test", *flags, TARGET]
    result = subprocess.run(command, cwd=copy, capture_output=True, text=True, check=False)
    if result.returncode not in (0, 3):  # Bazel's status for a test that has failed.
        raise SystemExit(result.stderr)
    # The tests after a failure are started too, but skipped. One that aborts is the last.
    ran = result.stdout.partition("[  FAILED  ]")[0].splitlines()
    started = [line.split()[-1] for line in ran if line.startswith("[ RUN")]
    return started[-1] if result.returncode else None


def main() -> None:
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
        for name in filter(None, listed.split("\0")):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
        try:
            if test := finding(copy, seeds=0):
                raise SystemExit(f"{test} fails without a bug")
            for bug in (bug for bug in BUGS if " ".join(sys.argv[1:]) in bug.what):
                source = (copy / bug.file).read_text()
                (copy / bug.file).write_text(source.replace(bug.right, bug.wrong))
                test = finding(copy, seeds=0) or finding(copy, seeds=2000)
                (copy / bug.file).write_text(source)
                missed += test is None
                print(f"{f'found by {test}' if test else 'MISSED'}: {bug.what}", flush=True)
        finally:
            subprocess.run([copy / "tools/bazel", "clean", "--expunge"], cwd=copy, check=False)
    if missed:
        raise SystemExit(f"the simulation missed {missed}")


if __name__ == "__main__":
    main()
