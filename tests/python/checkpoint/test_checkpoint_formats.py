"""Each format against its own library."""

import io
import json
import shutil
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors
from checkpoint_helpers import assert_same, noise, raw_npy, raw_safetensors, run, shards_of
from safetensors.numpy import load_file, save_file

import shardwise as sw

NUMPY_DTYPES = ["?", *(f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8))]
NUMPY_DTYPES += ["f2", "f4", "f8", "c8", "c16"]
CODES = {
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}


def stored_as(array, order, byte_order):
    swapped = array.byteswap().view(array.dtype.newbyteorder()) if byte_order == ">" else array
    return np.array(swapped, order=order)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("byte_order", "<>")
def test_npy_is_read_in_every_form(version, order, byte_order):
    for dtype in NUMPY_DTYPES:
        for shape in [(), (0, 3), (5,), (2, 3, 4)]:
            array, file = noise(shape, dtype), io.BytesIO()
            np.lib.format.write_array(file, stored_as(array, order, byte_order), version)
            assert_same(sw.Checkpoint.from_bytes(file.getvalue(), "w.npy")["w"], array)


def test_npy_from_python_2_is_read():
    data = raw_npy('{"shape": (2L, 1L), "fortran_order":False,"descr":"|u1"}', b"\1\2")
    assert sw.Checkpoint.from_bytes(data)["array"].tolist() == [[1], [2]]


@pytest.mark.parametrize("descr", ["?", "B", ">h", "<I", "q", ">e", "=f", "D", "bool", "float32"])
def test_a_descr_means_what_it_means_to_numpy(descr):
    header = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': (2,)}}"
    data = raw_npy(header, noise(2, descr).tobytes())
    expected = np.load(io.BytesIO(data))
    native = expected.astype(expected.dtype.newbyteorder("="))
    assert_same(sw.Checkpoint.from_bytes(data)["array"], native)


def test_an_archives_arrays_are_those_that_numpy_finds(tmp_path):
    array, file = noise(3), io.BytesIO()
    np.save(file, array)
    members = {"a.npy": file.getvalue(), "b": file.getvalue(), "empty": b""}
    members |= {"__MACOSX/._a.npy": b"\0\5\26\7", "notes.pkl": b"\x80\x02N."}
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    with pytest.warns(UserWarning, match="not an array"):
        assert_same(sw.load(tmp_path / "a.npz"), {"a": array, "b": array})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.comment = b"Nothing yet."
    assert sw.load(tmp_path / "a.npz") == {}


def test_a_safetensors_header_whose_length_spells_a_zips_magic(tmp_path):
    header = json.dumps({"w": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}).encode()
    data = raw_safetensors(header.ljust(int.from_bytes(b"PK\3\4", "little")), b"\7")
    assert sw.Checkpoint.from_bytes(data)["w"] == [7]


@pytest.mark.parametrize("other", [["cat", "dog"], np.array([{}]), np.zeros(1, "i1,f4")])
def test_members_that_are_no_numbers_are_left_out_on_request(tmp_path, other):
    path, array = tmp_path / "a.npz", noise(3)
    np.savez(path, w=array, other=other)
    assert "--skip-unsupported" in run("reshard", path, tmp_path / "b", status=1).stderr
    assert "'other.npy'" in run("reshard", path, tmp_path / "b", "--skip-unsupported").stderr
    assert_same(sw.load(tmp_path / "b"), {"w": array})
    assert_same(sw.restore(path, {"w": np.zeros_like(array)}), {"w": array})
    with pytest.warns(UserWarning, match="left out"):
        checkpoint = sw.Checkpoint(path, skip_unsupported=True)
    assert list(checkpoint) == ["w"]
    with pytest.raises(sw.Error, match=r"'other\.npy': .*(never loaded|not supported)"):
        checkpoint["other"]


@pytest.mark.parametrize("compress", [False, True])
def test_numpy_reads_what_is_written(tmp_path, compress):
    arrays = {f"größe/{dtype}": noise((3, 2), dtype) for dtype in NUMPY_DTYPES}
    arrays |= {"scalar": noise(()), "empty": noise((0,)), "zeros": np.zeros(100_000)}
    sw.save(tmp_path / "a.npz", arrays)
    sw.reshard(tmp_path / "a.npz", tmp_path / "b.npz", compress=compress)
    assert_same(dict(np.load(tmp_path / "b.npz")), arrays)
    assert ((tmp_path / "b.npz").stat().st_size < 100_000) == compress
    for array in arrays.values():
        sw.save(tmp_path / "w.npy", array, sync=False)
        assert_same(np.load(tmp_path / "w.npy"), array)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64", [False, True])
def test_npz_streams_to_shards(tmp_path, monkeypatch, write, zip64):
    if zip64:  # Gives small members the records that those past 4 GiB have.
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    array = noise((700, 3, 200))
    write(tmp_path / "a.npz", c=array, fortran=stored_as(array, "F", ">"))
    rules = sw.Rules({"x": 2}, {"*": "-,-,x"})
    sw.reshard(tmp_path / "a.npz", tmp_path / "out", rules, memory=1 << 20)
    for shard, part in zip(shards_of(tmp_path / "out"), np.split(array, 2, 2), strict=True):
        assert_same(shard, {"c": part, "fortran": part})


@pytest.mark.parametrize("name", ["a.npz", "a.safetensors", "folder"])
def test_a_checkpoint_may_be_empty(tmp_path, name):
    sw.save(tmp_path / name, {})
    assert sw.load(tmp_path / name) == {}


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, 1], object))
    np.savez(tmp_path / "a.npz", a=np.array([{}, 1], object))
    (tmp_path / "a.bin").write_bytes(b"\x80\x02}q\x00.")
    with zipfile.ZipFile(tmp_path / "a.pt", "w") as archive:
        archive.writestr("a/data.pkl", b"\x80\x02cos\ngetpid\n)R.")
    for path in tmp_path.iterdir():
        message = run("show", path, status=1).stderr
        assert path.name in message and "never loaded" in message


def test_untyped_arrays_need_their_dtype(tmp_path):
    array = noise((4, 2), ml_dtypes.bfloat16)
    np.save(tmp_path / "w.npy", array)
    out = tmp_path / "w.safetensors"
    assert "--dtype bfloat16" in run("reshard", tmp_path / "w.npy", out, status=1).stderr
    run("reshard", tmp_path / "w.npy", out, "--dtype", "float32", status=1)
    run("reshard", tmp_path / "w.npy", out, "--dtype", "bfloat16")
    assert_same(sw.load(out), {"w": array})
    assert "untyped" in run("reshard", out, tmp_path / "back.npy").stderr
    assert_same(np.load(tmp_path / "back.npy").view(array.dtype), array)


def test_safetensors_keep_their_dtypes_and_metadata_through_shards(tmp_path):
    arrays = {dtype: noise((3, 5), dtype) for dtype in NUMPY_DTYPES if dtype != "c16"}
    arrays |= {"scalar": noise(()), "empty": noise((2, 0)), '../é "\n': noise(3)}
    metadata = {"note": "ünï\n", "format": "np"}
    save_file(arrays, tmp_path / "a.safetensors", metadata)
    rules = sw.Rules({"x": 2}, {"[iufc][0-9]": "-,x"}, split="ceil")
    sw.reshard(tmp_path / "a.safetensors", tmp_path / "out", rules)
    sw.reshard(tmp_path / "out", tmp_path / "b.safetensors")
    assert_same(load_file(tmp_path / "b.safetensors"), arrays)
    with safetensors.safe_open(tmp_path / "b.safetensors", "numpy") as file:
        assert file.metadata() == metadata


@pytest.mark.parametrize(("code", "name"), CODES.items())
def test_safetensors_hold_the_dtypes_that_numpy_lacks(tmp_path, code, name):
    array = noise(4, getattr(ml_dtypes, name))
    header = {"w": {"dtype": code, "shape": [4], "data_offsets": [0, array.nbytes]}}
    checkpoint = sw.Checkpoint.from_bytes(raw_safetensors(header, array.tobytes()))
    assert_same(checkpoint["w"], array)
    sw.reshard(checkpoint, tmp_path / "a.safetensors")
    data = (tmp_path / "a.safetensors").read_bytes()
    assert json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]]) == header


def test_a_hugging_face_folder_has_an_index_and_keeps_its_other_files(tmp_path):
    arrays = {f"layer{i}": noise((100, 10), seed=i) for i in range(5)}
    model, out = tmp_path / "model", tmp_path / "out"
    (model / "pooling").mkdir(parents=True)
    (model / ".git").mkdir()
    save_file(arrays, model / "model.safetensors")
    for name in ["pooling/config.json", ".git/HEAD", "pytorch_model.bin", "../blob"]:
        (model / name).write_text(name)
    (model / "tokenizer.json").symlink_to("../blob")
    assert "pytorch_model.bin" in run("reshard", model, tmp_path / "tp", "--mesh", "x=2").stderr
    run("reshard", tmp_path / "tp", out, "--max-file-size", "9KB")

    index = json.loads((out / "model.safetensors.index.json").read_text())
    assert index["metadata"]["total_size"] == 20_000
    assert_same({n: load_file(out / file)[n] for n, file in index["weight_map"].items()}, arrays)
    assert [path.stat().st_size <= 9000 for path in out.glob("*.safetensors")] == [True] * 3
    others = {p.name for p in out.iterdir() if ".safetensors" not in p.name}
    assert others == {"pooling", "tokenizer.json"}
    assert (out / "tokenizer.json").read_text() == "../blob"
    assert (out / "pooling/config.json").read_text() == "pooling/config.json"
    assert_same(sw.load(out), arrays)

    (out / "model-00003-of-00003.safetensors").unlink()
    assert "model-00003-of-00003" in run("verify", out, status=1).stderr
    (out / "model.safetensors.index.json").unlink()
    assert "model-00003-of-00003" in run("verify", out, status=1).stderr


def test_pytorchs_folder_is_read_and_its_holes_are_found(checkout, tmp_path):
    folder = shutil.copytree(checkout / "tests/data/dcp-2x2", tmp_path / "dcp")
    rows = np.arange(60, dtype="float32").reshape(10, 6)
    expected = {"rows": rows, "tiles": rows.astype(ml_dtypes.bfloat16)}
    expected |= {"short": np.arange(3), "whole": np.arange(4, dtype="float32")}
    with pytest.warns(UserWarning, match="inferred"):
        assert_same(sw.load(folder), expected)
    files = sorted(folder.iterdir())
    for file in files:
        file.rename(tmp_path / "aside")
        message = run("verify", folder, status=1).stderr
        assert file.name[:11] in message or (file == files[-1] and "missing" in message)
        (tmp_path / "aside").rename(file)


@pytest.mark.parametrize("ending", [".safetensors", ".npz"])
def test_per_rank_files_are_joined_in_order_of_number(tmp_path, ending):
    arrays = {"w": noise((3, 25)), "bias": noise(3)}
    ranks, out = tmp_path / "ranks", tmp_path / "out.safetensors"
    ranks.mkdir()
    for rank, part in enumerate(np.array_split(arrays["w"], 12, 1)):
        own, path = {"w": part.copy(), "bias": arrays["bias"]}, ranks / f"rank{rank}{ending}"
        np.savez(path, **own) if ending == ".npz" else save_file(own, path)
    assert "--from-mesh" in run("reshard", ranks, out, status=1).stderr
    assert "needs 8 files" in run("reshard", ranks, out, "--from-mesh", "tp=8", status=1).stderr
    run("reshard", ranks, out, "--from-mesh", "tp=12", "--from-layout", "w=-,tp~balanced")
    assert_same(load_file(out), arrays)


def test_a_forgotten_rule_does_not_drop_shards(tmp_path):
    (tmp_path / "ranks").mkdir()
    for rank in range(2):
        np.save(tmp_path / f"ranks/w_{rank}.npy", np.full(3, rank))
    out = tmp_path / "out.npz"
    assert "differs" in run("reshard", tmp_path / "ranks", out, "--from-mesh=x=2", status=1).stderr
    run("reshard", tmp_path / "ranks", out, "--from-mesh=x=2", "--from-layout=w=x")
    assert np.load(out)["w"].tolist() == [0, 0, 0, 1, 1, 1]


def test_version_1_of_the_sharded_folder_opens(checkout):
    folder = checkout / "tests/fixtures/checkpoint-v1"
    assert sw.verify(folder) == {"tensors": 3, "bytes": 120, "checksummed": True}
    with sw.Checkpoint(folder) as checkpoint:
        assert checkpoint["qkv"].tolist() == np.arange(24).reshape(2, 12).tolist()
        assert checkpoint["rows"].tolist() == [[0, 1], [2, 3], [4, 5], [6, 7]]
        assert checkpoint["step"] == 7
        assert checkpoint.metadata == {"note": "version 1"}
        assert checkpoint.describe()["tensors"]["qkv"]["layout"] == "-,x@1:1:1/2"
