"""Runs the test suites, and ends with one line that counts their test cases."""

from __future__ import annotations

import argparse
import json
import shlex
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

from tools.setup import bazel, cache, namespace, python, s3


def count(report: Path, succeeded: bool) -> Counter[str]:
    """Counts the cases in a JUnit file. A run that failed has at least one failure."""
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.is_file() else ():
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            counts["failed"] += 1
        elif "skipped" in tags or case.get("status") == "notrun":
            counts["skipped"] += 1
        else:
            counts["passed"] += 1
    return _with_verdict(counts, succeeded)


def _with_verdict(counts: Counter[str], succeeded: bool) -> Counter[str]:
    return counts | Counter(failed=int(not succeeded))


def _bazel(scratch: Path, *arguments: str) -> Counter[str]:
    events = scratch / "events.json"
    options = ["--config=quiet", "--keep_going", f"--build_event_json_file={events}"]
    command = [*bazel.command(), "test", *options, *arguments]
    status = subprocess.run(command, cwd=cache.CHECKOUT, check=False).returncode
    counts: Counter[str] = Counter()
    for line in events.read_text().splitlines() if events.exists() else ():
        result = json.loads(line).get("testResult", {})
        for output in result.get("testActionOutput", ()):
            if output["name"] == "test.xml":
                report = Path(unquote(urlparse(output["uri"]).path))
                counts += count(report, result["status"] == "PASSED")
    return _with_verdict(counts, status == 0)


def _pytest(
    scratch: Path, marks: str, *, frameworks: bool = False, private: bool = False
) -> Counter[str]:
    interpreter, environment = python.command(frameworks=frameworks, build=True)
    report = scratch / "pytest.xml"
    options = ["-q", "-rfEs", "-m", marks, f"--junitxml={report}"]
    command = [str(interpreter), "-m", "pytest", *options]
    if private:
        command = namespace.in_new_namespace(command)
    status = subprocess.run(command, cwd=cache.CHECKOUT, env=environment, check=False).returncode
    return count(report, status == 0)


def _s3(scratch: Path) -> Counter[str]:
    s3.prefix()
    # Without the right to make a namespace the tests are skipped, and say why.
    trial = ["sh", "-c", shlex.join(namespace.in_new_namespace(["true"]))]
    return _pytest(scratch, "s3", private=subprocess.run(trial, check=False).returncode == 0)


_Suite = Callable[[Path], Counter[str]]

_PLAIN: dict[str, _Suite] = {
    "bazel": lambda scratch: _bazel(scratch, "//..."),
    "python": lambda scratch: _pytest(scratch, "not frameworks and not s3"),
    "s3": _s3,
    "frameworks": lambda scratch: _pytest(scratch, "frameworks", frameworks=True),
}
_SANITIZED: dict[str, _Suite] = {
    "asan": lambda scratch: _bazel(scratch, "--config=asan", "//cc/...", "//tests/..."),
    "tsan": lambda scratch: _bazel(scratch, "--config=tsan", "//tests:threaded"),
}
_SUITES = _PLAIN | _SANITIZED


def _line(counts: Counter[str]) -> str:
    return f"{counts['passed']} passed, {counts['failed']} failed"


def main(arguments: list[str]) -> int:
    """Runs the command line."""
    parser = argparse.ArgumentParser(prog="./test", description=__doc__)
    choices = f"any of {', '.join(_SUITES)}; by default, {', '.join(_PLAIN)}"
    parser.add_argument("suites", nargs="*", help=choices)
    parser.add_argument("--sanitizers", action="store_true", help="add asan and tsan")
    options = parser.parse_args(arguments)
    names = [*(options.suites or _PLAIN), *(_SANITIZED if options.sanitizers else ())]
    if unknown := set(names) - set(_SUITES):
        parser.error(f"there is no suite {unknown.pop()}; choose from {', '.join(_SUITES)}")

    results, seconds = {}, {}
    for name in names:
        print(f"== {name}", flush=True)
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            try:
                results[name] = _SUITES[name](Path(scratch))
            except cache.SetupError as error:
                print(f"error: {error}", flush=True)
                results[name] = Counter(failed=1)
        seconds[name] = time.monotonic() - start
    print()
    for name, counts in results.items():
        print(f"== {name}: {_line(counts)}, {counts['skipped']} skipped, {seconds[name]:.0f} s")
    total = sum(results.values(), Counter[str]())
    print(_line(total))
    return int(total["failed"] > 0)
