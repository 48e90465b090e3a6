"""The cache of set-up, its choice of Bazel, and the count that ./test ends with."""

import hashlib
import multiprocessing
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tools.checks import suites
from tools.setup import bazel, cache, conda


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


def test_a_download_is_kept_only_with_the_right_checksum(tmp_path):
    source, copy = tmp_path / "source", tmp_path / "copy"
    source.write_bytes(b"tampered")
    with pytest.raises(cache.SetupError, match="checksum"):
        cache.download(source.as_uri(), hashlib.sha256(b"genuine").hexdigest(), copy)
    assert not copy.exists()
    source.write_bytes(b"genuine")
    cache.download(source.as_uri(), hashlib.sha256(b"genuine").hexdigest(), copy)
    assert copy.read_bytes() == b"genuine"


@pytest.mark.parametrize(
    ("on_path", "has_conda", "chosen"),
    [(bazel.VERSION, True, "path"), ("6.0.0", True, "conda"), ("6.0.0", False, "bazel-release")],
)
def test_where_bazel_comes_from(on_path, has_conda, chosen, tmp_path, monkeypatch):
    (tmp_path / "path").mkdir()
    (tmp_path / "path/bazel").write_text(f"#!/bin/sh\necho bazel {on_path}\n")
    (tmp_path / "path/bazel").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setattr(conda, "client", lambda: has_conda)
    monkeypatch.setattr(conda, "environment", lambda _: tmp_path / "conda")
    monkeypatch.setattr(cache, "download", lambda _url, _sha256, file: file.touch())
    assert f"/{chosen}" in bazel._program()[0].removeprefix(str(tmp_path))


def test_cases_are_counted_by_outcome(tmp_path):
    cases = ["", "", "<failure/>", "<error/>", "<skipped/>"]
    report = tmp_path / "report.xml"
    report.write_text(f"<s>{''.join(f'<testcase>{case}</testcase>' for case in cases)}</s>")
    assert suites.count(report, succeeded=False) == {"passed": 2, "failed": 2, "skipped": 1}


def test_a_crash_without_a_report_is_a_failure(tmp_path):
    assert suites.count(tmp_path / "absent.xml", succeeded=False) == {"failed": 1}
