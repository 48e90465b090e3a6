"""Checkpoints in a real S3 server, which boto3 reads back and writes first."""

import io
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy
from s3_support import noise

import shardwise as sw
from tools.setup import s3

pytestmark = pytest.mark.s3

WEIGHTS = {
    "a": np.arange(7, dtype=np.int8),
    "b": noise(21_000_000).view(np.float32).reshape(-1, 250),
    "c": np.arange(12.0).reshape(3, 4),
    "none": np.zeros((0, 4), np.float32),
}


def same(found, expected=WEIGHTS):
    return {k: (v.shape, v.tobytes()) for k, v in found.items()} == {
        k: (v.shape, v.tobytes()) for k, v in expected.items()
    }


@pytest.mark.parametrize(
    "name", ["plain", "two words+plus", "naïve/日本語 🙂", "a%20b?x=1&y#z;'<>"]
)
def test_any_key_holds_files_that_other_programs_read(place, name):
    small = {"c": WEIGHTS["c"]}
    sw.save(place.url(f"{name}.safetensors"), small)
    assert same(safetensors.numpy.load(place.get(f"{name}.safetensors")), small)
    for _ in range(2):
        sw.save(place.url(name), small)
    (file,) = json.loads(place.get(f"{name}/shardwise.json"))["files"]
    assert place.names() == [
        f"{name}.safetensors",
        f"{name}/{file['name']}",
        f"{name}/shardwise.json",
    ]
    assert same(safetensors.numpy.load(place.get(f"{name}/{file['name']}")), small)
    assert same(sw.load(place.url(name) + "/"), small)


def test_large_files_go_in_parts_and_have_the_bytes_of_local_ones(place, tmp_path):
    for name in ("w.safetensors", "w.npz"):
        sw.save(place.url(name), WEIGHTS)
        sw.save(tmp_path / name, WEIGHTS)
        assert place.get(name) == (tmp_path / name).read_bytes()
        assert same(sw.load(place.url(name)))
    sw.save(place.url("b.npy"), WEIGHTS["b"])
    assert np.load(io.BytesIO(place.get("b.npy"))).tobytes() == WEIGHTS["b"].tobytes()
    assert place.client.head_object(Bucket="tests", Key=place.prefix + "b.npy")["ETag"].endswith(
        '-3"'
    )
    assert place.uploads() == []


def test_it_reads_what_another_client_wrote(place):
    saved = io.BytesIO()
    np.savez_compressed(saved, **WEIGHTS)
    place.put("w.npz", saved.getvalue())
    place.put("model/model.safetensors", safetensors.numpy.save(WEIGHTS))
    place.put("empty.safetensors", b"")
    assert same(sw.load(place.url("w.npz"))) and same(sw.load(place.url("model")))
    with pytest.raises(sw.DataLossError, match="empty.safetensors"):
        sw.load(place.url("empty.safetensors"))
    with pytest.raises(sw.NotFoundError, match="mode: no such file"):
        sw.load(place.url("mode"))
    assert sw.checkpoint_exists(place.url("model")) and not sw.checkpoint_exists(place.url("mode"))


def test_the_command_line_converts_within_a_bucket(place, shardwise_tool, tmp_path):
    def run(*words):
        done = subprocess.run([shardwise_tool, *words], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    weights = {"a": WEIGHTS["a"], "b": np.tile(WEIGHTS["b"], (1, 4))}
    place.put("in/model.safetensors", safetensors.numpy.save(weights))
    place.put("in/config.json", b"{}")
    place.put("in/tokenizer/vocab 1.txt", b"words")
    place.put("my.rules", b"b=-,x\n")
    rules = ["--mesh", "x=10", "--rules", place.url("my.rules")]  # More files than parts in memory.
    run("reshard", place.url("in"), place.url("cut"), *rules)
    assert "x=10" in run("show", place.url("cut"))
    run("reshard", place.url("cut"), place.url("back"), "--max-file-size", "1M")
    run("verify", place.url("back"), "--against", place.url("in"))
    assert [key for key in place.names() if key.startswith("back/")] == [
        "back/config.json",
        "back/model-00001-of-00002.safetensors",
        "back/model-00002-of-00002.safetensors",
        "back/model.safetensors.index.json",
        "back/tokenizer/vocab 1.txt",
    ]
    assert same(sw.load(place.download(tmp_path) / "cut"), weights)
    with pytest.raises(sw.AlreadyExistsError):
        sw.reshard(place.url("in"), place.url("cut"))
    with pytest.raises(sw.InvalidArgumentError, match="would change the input"):
        sw.reshard(place.url("in"), place.url("in/"), force=True)
    sw.reshard(place.url("in"), place.url("cut"), force=True)
    assert sum(key.startswith("cut/") for key in place.names()) == 3


def test_train_keeps_its_run_in_a_bucket(place, shardwise_tool, tmp_path):
    x = np.random.default_rng(0).normal(size=(256, 4)).astype(np.float32)
    y = (x[:, 0] > 0).astype(np.int64)
    np.savez(tmp_path / "data.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    place.put("data.npz", (tmp_path / "data.npz").read_bytes())

    def train(*words):
        command = [shardwise_tool, "train", place.url("data.npz"), "--out", place.url("run")]
        command += words
        return subprocess.run(command, capture_output=True, text=True, check=False, cwd=tmp_path)

    first = train("--epochs", "1")
    assert first.returncode == 0, first.stderr
    assert "--resume" in train("--epochs", "2").stderr
    assert train("--epochs", "2", "--resume").returncode == 0
    assert safetensors.numpy.load(place.get("run/model.safetensors"))["weight"].shape == (2, 4)
    assert os.listdir(tmp_path) == ["data.npz"]


def test_a_folder_of_more_than_one_page_is_read_whole(place):
    def put(number):
        saved = io.BytesIO()
        np.save(saved, np.int32(number))
        place.put(f"many/array {number}+.npy", saved.getvalue())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put, range(1100)))
    assert sw.load(place.url("many")) == {f"array {number}+": number for number in range(1100)}


def test_a_file_that_is_replaced_while_it_is_open_is_never_mixed(place):
    sw.save(place.url("w.safetensors"), {"w": noise(1 << 20)})
    with sw.Checkpoint(place.url("w.safetensors")) as checkpoint:
        sw.save(place.url("w.safetensors"), {"w": noise(1 << 20, seed=1)})
        with pytest.raises(sw.AbortedError, match="replaced while in use"):
            checkpoint["w"]


def test_a_forked_child_has_connections_of_its_own(place):
    program = """
import os, sys, numpy as np, shardwise as sw
sw.save(sys.argv[1], {"w": np.arange(1 << 20)})
with sw.Checkpoint(sys.argv[1]) as checkpoint:
    child = os.fork()
    good = all(checkpoint["w"][-1] == (1 << 20) - 1 for _ in range(3))
    if child == 0:
        os._exit(not good)
    sys.exit(not good or os.waitpid(child, 0)[1] != 0)
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", program, place.url("run")], check=True)


def test_another_libcurl_can_be_chosen(place, shardwise_tool, tmp_path):
    sw.save(tmp_path / "in", WEIGHTS)

    def convert(library):
        command = [shardwise_tool, "reshard", tmp_path / "in", place.url("é +%/w.safetensors")]
        environment = {**os.environ, "SHARDWISE_CURL_LIBRARY": str(library)}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    assert "install libcurl 7.88" in convert(tmp_path / "missing.so").stderr
    assert "is not libcurl" in convert("libm.so.6").stderr
    converted = convert(s3.prefix() / "lib/libcurl.so.4")
    assert converted.returncode == 0, converted.stderr
    assert same(safetensors.numpy.load(place.get("é +%/w.safetensors")))
