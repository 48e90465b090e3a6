"""Files made without Shardwise, and ways to look at those that it makes."""

import json
import resource
import struct
import subprocess
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

import shardwise as sw

TOOL = Path(sw.__file__).parent / "bin/shardwise"
CAPPED = {resource.RLIMIT_AS: 2 << 30, resource.RLIMIT_CPU: 10}


def limited(limits):
    """Returns what a child process calls to put itself under these limits."""

    def limit():
        for kind, value in limits.items():
            resource.setrlimit(kind, (value, value))

    return limit


def run(*arguments, status=0, limits=None):
    """Runs the tool, checks its exit status, and returns the finished process."""
    limit = limited(limits or {})
    command = [TOOL, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", timeout=120, preexec_fn=limit
    )
    assert done.returncode == status, done.stderr
    return done


def noise(shape, dtype="float32", seed=0):
    """Returns random bits, NaNs and all."""
    dtype = np.dtype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    high = 2 if dtype.kind == "b" else 256
    return np.random.default_rng(seed).integers(0, high, size, np.uint8).view(dtype).reshape(shape)


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert sorted(found) == sorted(expected)
        for name, array in expected.items():
            assert_same(found[name], array)
    else:
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.tobytes() == expected.tobytes()


def shards_of(folder):
    return [load_file(path) for path in sorted(Path(folder).glob("*.safetensors"))]


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def flip(path, at=-1):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


def raw_safetensors(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def raw_npy(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def write_model(folder, tensors, config):
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    return folder
