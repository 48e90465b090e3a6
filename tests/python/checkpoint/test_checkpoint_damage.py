"""Damaged and hostile files: a quick error that names the file, and nothing written."""

import io
import json
import os
import random
import shutil
import struct
import warnings
import zipfile

import numpy as np
import pytest
from checkpoint_helpers import CAPPED, assert_same, flip, noise, raw_npy, raw_safetensors, run
from safetensors.numpy import save, save_file

import shardwise as sw

SECOND = "shard-00002-of-00003.safetensors"


def sharded(path, seed=0):
    source = sw.Checkpoint.from_bytes(save({"w": noise((6, 4), seed=seed), "z": noise(2, "u1")}))
    sw.reshard(source, path, sw.Rules({"x": 3}, {"w": "x,-"}), sync=False)
    return path


def swap(folder):
    third = folder / "shard-00003-of-00003.safetensors"
    ours, theirs = (folder / SECOND).read_bytes(), third.read_bytes()
    (folder / SECOND).write_bytes(theirs)
    third.write_bytes(ours)


def edit_manifest(folder, **fields):
    manifest = folder / "shardwise.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | fields))


DAMAGE = {
    "missing": lambda folder: (folder / SECOND).unlink(),
    "cut": lambda folder: os.truncate(folder / SECOND, (folder / SECOND).stat().st_size - 1),
    "longer": lambda folder: os.truncate(folder / SECOND, (folder / SECOND).stat().st_size + 1),
    "altered": lambda folder: flip(folder / SECOND, -5),
    "header": lambda folder: flip(folder / SECOND, 30),
    "swapped": swap,
    "foreign": lambda folder: shutil.copy(sharded(folder.parent / "b", 1) / SECOND, folder),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_shard_is_named(tmp_path, damage):
    folder = sharded(tmp_path / "a")
    DAMAGE[damage](folder)
    assert SECOND in run("verify", folder, status=1).stderr
    assert SECOND in run("reshard", folder, tmp_path / "out.npz", status=1).stderr
    assert {path.name for path in tmp_path.iterdir()} <= {"a", "b"}


@pytest.mark.parametrize("number", [1, 2, 3])
def test_verify_reads_every_copy(tmp_path, number):
    name = f"shard-0000{number}-of-00003.safetensors"
    flip(sharded(tmp_path / "a") / name)
    assert f"{name}: block 0 of 'z'" in run("verify", tmp_path / "a", status=1).stderr


def test_the_manifest_is_needed_checked_and_versioned(tmp_path):
    folder = sharded(tmp_path / "a")
    edit_manifest(folder)  # Only its white space changes.
    run("verify", folder)
    edit_manifest(folder, block_bytes=4096)
    assert "shardwise.json: the manifest is damaged" in run("verify", folder, status=1).stderr
    edit_manifest(folder, version=3)
    assert "version 3 is newer" in run("verify", folder, status=1).stderr
    (folder / "shardwise.json").unlink()
    assert "shardwise.json: the file is missing" in run("verify", folder, status=1).stderr


@pytest.mark.parametrize("name", ["../outside.safetensors", "{}/outside.safetensors", "", 7])
def test_an_index_cannot_point_outside_its_folder(tmp_path, name):
    save_file({"w": noise(2)}, tmp_path / "outside.safetensors")
    (tmp_path / "model").mkdir()
    index = {"weight_map": {"w": name.format(tmp_path) if isinstance(name, str) else name}}
    (tmp_path / "model/model.safetensors.index.json").write_text(json.dumps(index))
    assert "inside the folder" in run("show", tmp_path / "model", status=1).stderr


def test_a_tensors_name_never_becomes_a_path(tmp_path):
    source = sw.Checkpoint.from_bytes(save({"../../escape": noise(2)}))
    sw.reshard(source, tmp_path / "a/b/out", sw.Rules({"x": 2}))
    with pytest.raises(sw.Error, match="could leave the folder"):
        sw.reshard(source, tmp_path / "a/b/out.npz")
    assert not list(tmp_path.rglob("escape*"))


def entry(dtype="U8", shape=(2,), offsets=(0, 2)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def npy(descr="'|u1'", shape="(2,)"):
    return raw_npy(f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}", b"12")


def zipped(member, claimed_size=None):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("w.npy", member)
        archive.filelist[0].file_size = claimed_size or len(member)
    return file.getvalue()


HOSTILE = {
    "empty.safetensors": (b"", "empty"),
    "pointer.safetensors": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    "header.safetensors": (struct.pack("<Q", 2**63) + b"{}", "past the limit"),
    "deep.safetensors": (raw_safetensors(b'{"w":' + b"[" * 100_000), "32 levels"),
    "twice.safetensors": (
        raw_safetensors(
            b'{"w":%s,"w":%s}' % ((b'{"dtype":"U8","shape":[0],"data_offsets":[0,0]}',) * 2)
        ),
        "'w' appears twice",
    ),
    "zero.safetensors": (raw_safetensors(b"{}\0junk"), "zero byte"),
    "text.safetensors": (raw_safetensors(b'{"\xff":1}'), "not valid"),
    "metadata.safetensors": (raw_safetensors({"__metadata__": {"a": 1}}), "must be a string"),
    "overlap.safetensors": (raw_safetensors({"a": entry(), "b": entry()}, b"12"), "overlaps"),
    "gap.safetensors": (raw_safetensors({"w": entry(offsets=(1, 3))}, b"123"), "gap"),
    "size.safetensors": (raw_safetensors({"w": entry("F32")}, b"12"), "takes 8 bytes"),
    "nibble.safetensors": (raw_safetensors({"w": entry("F4")}, b"12"), "whole bytes"),
    "minus.safetensors": (raw_safetensors({"w": entry(shape=(-1, -2))}, b"12"), "valid"),
    "huge.safetensors": (raw_safetensors({"w": entry(shape=(2**62, 8))}, b"12"), "'w'"),
    "rank.safetensors": (raw_safetensors({"w": entry(shape=[1] * 99 + [2])}, b"12"), "32"),
    "header.npy": (b"\x93NUMPY\2\0\xff\xff\xff\xff", "past the limit"),
    "version.npy": (b"\x93NUMPY\4\0\0\0", "version 4.0"),
    "huge.npy": (npy(shape=f"({2**40},)"), "cut short"),
    "overflow.npy": (npy(shape=f"({2**70},)"), "malformed"),
    "tuple.npy": (npy(shape="(2)"), "malformed"),
    "record.npy": (npy("[('a', '|u1')]"), "record"),
    "text.npy": (npy("'<U3'"), "not supported"),
    "cut.npz": (zipped(npy())[:-30], "cut short"),
    "bomb.npz": (zipped(npy(shape=f"({2**45},)"), 2**46), "cannot hold"),
    "short.npz": (zipped(npy(shape="(900,)"), len(npy(shape="(900,)")) + 898), "damaged"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_file_is_refused_in_little_memory(tmp_path, name):
    data, reason = HOSTILE[name]
    (tmp_path / name).write_bytes(data)
    message = run("verify", tmp_path / name, status=1, limits=CAPPED).stderr
    assert name in message and reason in message and message.count("\n") == 1


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "a.npy")
    assert "not a regular file" in run("show", tmp_path / "a.npy", status=1).stderr


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_no_changed_byte_of_an_archive_changes_an_element(write):
    array, file = noise((5, 4)), io.BytesIO()
    write(file, w=array)
    for at in range(file.tell()):
        data = bytearray(file.getvalue())
        data[at] ^= 0x10
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                found = sw.Checkpoint.from_bytes(data, "a.npz")["w"]
        except sw.Error as error:
            assert "a.npz" in str(error)
        else:
            assert_same(found, array)


@pytest.mark.filterwarnings("ignore")
def test_mutated_files_give_errors_and_never_crash():
    generator = random.Random(1)
    seeds = [save({"a": noise((2, 3)), "b": noise(1)}, {"k": "v"}), npy(), zipped(npy())]
    refused = 0
    for _ in range(3000):
        data = bytearray(generator.choice(seeds))
        at = generator.randrange(len(data))
        data[at : at + generator.randrange(3)] = generator.choice([b"", b"9", b"\xff", b"-", b"]"])
        try:
            sw.verify(sw.Checkpoint.from_bytes(data, "mutant"))
        except sw.Error as error:
            assert "mutant" in str(error) and error.code != "INTERNAL"
            refused += 1
    assert 1000 < refused < 3000
