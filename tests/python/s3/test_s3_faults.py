"""S3 in trouble, and writers that are killed."""

import collections
import itertools
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from s3_support import Answer, error, noise

import shardwise as sw

pytestmark = pytest.mark.s3


def state(seed):
    """Large enough to go in two parts."""
    return {"seed": seed, "w": noise(9 << 20, seed)}


def seed_at(path):
    found = sw.load_state(path)
    assert np.array_equal(found["w"], state(found["seed"])["w"])
    return found["seed"]


def lose_the_answer(request):
    request.forward()


def cut_the_answer(request):
    answer = request.forward()
    return answer._replace(body=answer.body[:-9]) if answer.body.startswith(b"<") else answer


TROUBLES = {
    "slow down": lambda request: error(503, "SlowDown"),
    "a bare 502": lambda request: Answer(502, b"<html>Bad Gateway"),
    "a lost answer": lose_the_answer,
    "cut XML": cut_the_answer,
}


@pytest.mark.parametrize("trouble", TROUBLES.values(), ids=TROUBLES)
def test_every_request_may_fail_once(place, relay, trouble):
    def judge(request):
        kind = (request.line, request.headers.get("Range"))
        tries[kind] += 1
        return trouble(request) if tries[kind] % 2 == 1 else request.forward()

    tries, relay.judge = collections.Counter(), judge
    sw.save(place.url("run"), state(1))
    sw.save(place.url("run"), state(2))
    assert seed_at(place.url("run")) == 2 and len(place.names()) == 2


def test_an_error_inside_a_200_is_no_success(place, relay):
    def judge(request):
        if request.command == "POST" and "uploadId" in request.path and codes:
            return Answer(200, b"  \n " + error(200, codes.pop()).body)
        return request.forward()

    codes, relay.judge = ["InternalError", "SlowDown"], judge
    sw.save(place.url("w.safetensors"), state(1))
    assert codes == [] and seed_at(place.url("w.safetensors")) == 1
    codes = ["InvalidPart"]
    with pytest.raises(sw.FailedPreconditionError, match="InvalidPart"):
        sw.save(place.url("w.safetensors"), state(2))
    codes = ["ConditionalRequestConflict"]
    with pytest.raises(sw.AbortedError, match="another program"):
        sw.save(place.url("w.safetensors"), state(2))
    assert seed_at(place.url("w.safetensors")) == 1 and place.uploads() == []


def test_each_request_in_turn_fails_for_good(place, relay, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    path, outcomes = place.url("run"), set()
    for target in itertools.count():
        relay.judge = lambda request: request.forward()
        sw.save(path, state(1))
        assert len(place.names()) == 2 and place.uploads() == []
        numbers = itertools.count()
        relay.judge = lambda request, numbers=numbers, target=target: (
            error(500, "InternalError") if next(numbers) == target else request.forward()
        )
        try:
            sw.save(path, state(2))
            failed = False
        except sw.UnavailableError as failure:
            failed = "InternalError" in str(failure)
        reached = next(numbers) > target
        relay.judge = lambda request: request.forward()
        assert seed_at(path) == (1 if failed else 2), relay.lines[-30:]
        outcomes.add(failed)
        if not reached:
            break
    assert outcomes == {True, False} and target > 10


WRITER = """
import sys, numpy as np, shardwise as sw
w = np.random.default_rng(2).integers(256, size=9 << 20, dtype=np.uint8)
sw.save(sys.argv[1], {"seed": 2, "w": w})
"""


def test_a_writer_killed_after_each_request_leaves_the_old_or_the_new(place, relay):
    path, outcomes = place.url("run"), set()
    for target in itertools.count():
        relay.judge = lambda request: request.forward()
        sw.save(path, state(1))
        assert len(place.names()) == 2 and place.uploads() == []
        writes, one_at_a_time = itertools.count(), threading.Lock()

        def judge(request, writes=writes, target=target, lock=one_at_a_time):
            with lock:
                answer = request.forward()
                if request.command != "GET" and next(writes) == target:
                    writer.kill()  # noqa: B023
                    return None
                return answer

        relay.judge = judge
        writer = subprocess.Popen([sys.executable, "-c", WRITER, path])
        killed = writer.wait() == -signal.SIGKILL
        with one_at_a_time:
            relay.judge = lambda request: request.forward()
        outcomes.add(seed_at(path))
        if not killed:
            break
    assert outcomes == {1, 2} and target > 6


def test_a_writer_that_was_overtaken_does_not_commit(place):
    path = place.url("run")
    for _ in ("If-None-Match", "If-Match"):
        others = []

        def overtake(done, total, others=others):
            if done == total and not others:
                others.append(subprocess.run([sys.executable, "-c", WRITER, path], check=True))

        with pytest.raises(sw.AbortedError, match="something else"):
            sw.save(path, state(1), progress=overtake)
        assert seed_at(path) == 2 and len(place.names()) == 2


def test_ctrl_c_ends_the_retries(place, relay, monkeypatch):
    def judge(request):
        if len(relay.lines) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return error(503, "SlowDown")

    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1000")
    relay.judge = judge
    with pytest.raises(KeyboardInterrupt):
        sw.load(place.url("run"))


def test_reading_in_order_takes_few_requests_and_no_byte_twice(place, relay):
    def count(request):
        answer = request.forward()
        sizes.append(len(answer.body))
        return answer

    weights = {f"w{number:03}": noise(200_000, number) for number in range(200)}
    sw.save(place.url("w.safetensors"), weights)
    sizes, relay.judge = [], count
    sw.load(place.url("w.safetensors"))
    assert len(sizes) < 30 and sum(sizes) < 1.02 * 200 * 200_000


def test_a_file_that_may_not_be_read_is_not_taken_for_missing(place, relay):
    def judge(request):
        return request.forward() if "?" in request.path else error(403, "AccessDenied")

    place.put("w.safetensors", b"x")
    relay.judge = judge
    assert not sw.checkpoint_exists(place.url("w"))
    with pytest.raises(sw.PermissionDeniedError):
        sw.checkpoint_exists(place.url("w.safetensors"))


def test_a_load_that_a_save_overtakes_gives_the_new_checkpoint(place, relay):
    def judge(request):
        if "shard-" in request.path:
            relay.judge = lambda request: request.forward()
            subprocess.run([sys.executable, "-c", WRITER, place.url("run")], check=True)
        return request.forward()

    sw.save(place.url("run"), state(1))
    relay.judge = judge
    assert seed_at(place.url("run")) == 2


def test_a_shard_that_lands_after_a_first_save_has_failed_is_in_nobodys_way(place, relay):
    def judge(request):
        if request.command != "PUT" or "shard-" not in request.path:
            return request.forward()
        if "shard-00001" in request.path:
            assert begun.wait(60)
            return error(403, "AccessDenied")
        begun.set()
        assert failed.wait(60)
        request.forward()
        return landed.set()

    begun, failed, landed = (threading.Event() for _ in range(3))
    relay.judge, path = judge, place.url("run")
    with sw.LocalCluster(workers=1, ps=2) as cluster, sw.ClusterCoordinator(cluster) as coordinator:
        weights = {"w": coordinator.create_variable(np.arange(4), shards=2)}
        with pytest.raises(sw.PermissionDeniedError):
            coordinator.save(path, weights)
        failed.set()
        assert landed.wait(60) and not sw.checkpoint_exists(path)
        relay.judge = lambda request: request.forward()
        coordinator.save(path, weights)
    assert len(place.names()) == 3
