"""The cache of set-up, its choice of Bazel, and the count that ./test ends with."""

import hashlib
import multiprocessing
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tools.checks import suites
from tools.setup import bazel, cache, conda, pip


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDWISE_CACHE", str(tmp_path / "cache"))


def test_concurrent_callers_install_once_for_each_input():
    calls = []

    def install(into):
        calls.append(into.path)
        time.sleep(0.05)

    with ThreadPoolExecutor(8) as pool:
        paths = set(pool.map(lambda n: cache.ensure("thing", n % 2, install), range(8)))
    assert sorted(calls) == sorted(paths)
    assert len(paths) == 2


def die_half_way(into):
    (into.path / "half").touch()
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_installation_starts_over():
    context = multiprocessing.get_context("spawn")
    child = context.Process(target=cache.ensure, args=("thing", 1, die_half_way))
    child.start()
    child.join()
    assert list(cache.root().glob("thing-*/half"))
    path = cache.ensure("thing", 1, lambda into: (into.path / "whole").touch())
    assert sorted(file.name for file in path.iterdir()) == [".complete", "whole"]


def test_a_failed_command_shows_its_output():
    with pytest.raises(cache.SetupError, match="42 reasons"):
        cache.ensure("thing", 1, lambda into: into.run("sh", "-c", "echo $((6*7)) reasons; false"))


def test_sources_are_unpacked_only_with_the_right_checksum(tmp_path):
    (tmp_path / "sample-1.0").mkdir()
    (tmp_path / "sample-1.0/file").write_text("genuine")
    archive = Path(shutil.make_archive(tmp_path / "sample-1.0", "gztar", tmp_path, "sample-1.0"))

    def fetch(content):
        script = Path(pip.__file__).with_name("fetch_sources.py")
        arguments = ["sample==1.0", hashlib.sha256(content).hexdigest(), tmp_path / "out"]
        index = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
        command = [pip.environment("pip") / "bin/python", "-I", script, *arguments]
        return subprocess.run(command, env=os.environ | index, capture_output=True, text=True)

    assert "DO NOT MATCH THE HASHES" in fetch(b"other").stderr
    assert not (tmp_path / "out").exists()
    assert fetch(archive.read_bytes()).returncode == 0
    assert (tmp_path / "out/file").read_text() == "genuine"


@pytest.mark.parametrize(("on_path", "chosen"), [(bazel.VERSION, "path"), ("6.0.0", "conda")])
def test_where_bazel_comes_from(on_path, chosen, tmp_path, monkeypatch):
    (tmp_path / "path").mkdir()
    (tmp_path / "path/bazel").write_text(f"#!/bin/sh\necho bazel {on_path}\n")
    (tmp_path / "path/bazel").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setattr(conda, "environment", lambda _: tmp_path / "conda")
    assert f"/{chosen}" in bazel._program()[0].removeprefix(str(tmp_path))


def test_cases_are_counted_by_outcome(tmp_path):
    cases = ["", "", "<failure/>", "<error/>", "<skipped/>"]
    report = tmp_path / "report.xml"
    report.write_text(f"<s>{''.join(f'<testcase>{case}</testcase>' for case in cases)}</s>")
    assert suites.count(report, succeeded=False) == {"passed": 2, "failed": 2, "skipped": 1}


def test_a_crash_without_a_report_is_a_failure(tmp_path):
    assert suites.count(tmp_path / "absent.xml", succeeded=False) == {"failed": 1}
