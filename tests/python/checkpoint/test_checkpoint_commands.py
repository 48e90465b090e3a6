"""reshard, show and verify, as a user runs them."""

import json
import resource
import subprocess
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from checkpoint_helpers import TOOL, assert_same, noise, run, shards_of, snapshot, write_model
from safetensors.numpy import load_file, save_file

import shardwise as sw

ARRAYS = {"a.weight": noise((10, 2000)), "a.bias": noise(10), "b.weight": noise((8, 12), "f2")}


@pytest.fixture
def source(tmp_path):
    save_file(ARRAYS, tmp_path / "in.safetensors")
    return tmp_path / "in.safetensors"


def test_files_hold_their_positions_shards_in_mesh_order(source, tmp_path):
    rules = ["--layout", "b.*=-,tp@1:1:1/2", "--layout", "*.weight=dp,tp"]
    run("reshard", source, tmp_path / "out", "--mesh", "dp=6,tp=2", *rules, "--split", "balanced")
    shards = shards_of(tmp_path / "out")
    assert len(shards) == 12
    for position, shard in enumerate(shards):
        dp, tp = divmod(position, 2)
        fused = [np.split(block, 2, 1)[tp] for block in np.split(ARRAYS["b.weight"], 3, 1)]
        tile = np.split(np.array_split(ARRAYS["a.weight"], 6)[dp], 2, 1)[tp]
        assert_same(shard, ARRAYS | {"a.weight": tile, "b.weight": np.hstack(fused)})
    run("reshard", tmp_path / "out", tmp_path / "back.safetensors", "--memory", "1K")
    assert_same(load_file(tmp_path / "back.safetensors"), ARRAYS)
    assert "bit-identical" in run("verify", tmp_path / "out", "--against", source).stdout


def test_more_files_than_descriptors(source, tmp_path):
    few = {resource.RLIMIT_NOFILE: 32}
    run(
        "reshard",
        source,
        tmp_path / "out",
        "--mesh=x=100",
        "--layout=a.w*=-,x",
        "--no-sync",
        limits=few,
    )
    run("verify", tmp_path / "out", "--against", source, limits=few)


def test_a_tensor_larger_than_the_address_space_streams(tmp_path):
    np.lib.format.open_memmap(tmp_path / "w.npy", "w+", "uint8", (2, 80 << 20))[1, -1] = 9
    small = {resource.RLIMIT_DATA: 48 << 20}
    rules = ["--mesh=x=2", "--layout=w=-,x", "--memory=8M", "--no-sync"]
    run("reshard", tmp_path / "w.npy", tmp_path / "out", *rules, limits=small)
    run("verify", tmp_path / "out", "--against", tmp_path / "w.npy", limits=small)
    for path in [tmp_path / "w.npy", *(tmp_path / "out").iterdir()]:
        path.unlink()


def test_verify_says_where_two_differ(source, tmp_path):
    changed = ARRAYS["b.weight"].copy()
    changed.view("u2")[3, 7] ^= 1
    for arrays, reason in [
        (ARRAYS | {"b.weight": changed}, "'b.weight' differs at [3,7]"),
        (ARRAYS | {"extra": changed}, "'extra' is only in"),
        (ARRAYS | {"a.bias": ARRAYS["a.bias"].view("i4")}, "float32[10] against int32[10]"),
    ]:
        save_file(arrays, tmp_path / "other.safetensors")
        done = run("verify", source, "--against", tmp_path / "other.safetensors", status=1)
        assert reason in done.stderr


def test_a_dry_run_prints_the_plan_and_writes_nothing(source, tmp_path):
    arguments = ["reshard", source, tmp_path / "new/out", "--mesh=tp=2", "--layout=*t=tp,-"]
    assert "tp,- on tp=2" in run(*arguments, "--dry-run").stdout
    plan = json.loads(run(*arguments, "--dry-run", "--json").stdout)
    assert list(tmp_path.iterdir()) == [source]
    assert plan == json.loads(run(*arguments, "--json").stdout)
    assert sorted(plan["files"]) == sorted(path.name for path in (tmp_path / "new/out").iterdir())


def test_an_existing_output_needs_force(source, tmp_path):
    run("reshard", source, tmp_path / "out", "--mesh=x=3")
    before = snapshot(tmp_path)
    assert "--force" in run("reshard", source, tmp_path / "out", status=1).stderr
    assert snapshot(tmp_path) == before
    run("reshard", source, f"{tmp_path}/out/", "--force")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["model.safetensors"]


def test_the_input_is_never_harmed(tmp_path):
    model = write_model(tmp_path / "model", ARRAYS, {})
    (tmp_path / "link").symlink_to(model)
    file = model / "model.safetensors"
    before = snapshot(tmp_path)
    for arguments in [
        (model, model),
        (model, tmp_path),
        (model, tmp_path / "link"),
        (model, model / "config.json"),
        (model, model / "second.safetensors"),
        (file, model),
        (file, tmp_path / "link/model.safetensors"),
    ]:
        assert "would change the input" in run("reshard", *arguments, "--force", status=1).stderr
    assert snapshot(tmp_path) == before


def test_a_write_that_fails_leaves_the_old_output(source, tmp_path):
    run("reshard", source, tmp_path / "out", "--mesh=x=2")
    before = snapshot(tmp_path)
    full = {resource.RLIMIT_FSIZE: 20_000}
    run("reshard", source, tmp_path / "out", "--force", status=1, limits=full)
    assert snapshot(tmp_path) == before


def test_progress_is_reported_and_can_stop_the_work(source, tmp_path):
    heard = []
    sw.reshard(source, tmp_path / "a.npz", progress=lambda *bytes: heard.append(bytes))
    assert heard == sorted(heard) and heard[-1] == (80_232, 80_232)

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sw.reshard(source, tmp_path / "b", progress=interrupt)
    assert {path.name for path in tmp_path.iterdir()} == {"in.safetensors", "a.npz"}


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        ("--layout *=tp", 2, "--layout needs --mesh"),
        ("--mesh tp=0", 2, "tp"),
        ("--mesh tp=2 --layout weight", 2, "GLOB=SPEC"),
        ("--mesh tp=2 --layout *=dp", 2, "dp"),
        ("--mesh tp=2 --split evenly", 2, "balanced"),
        ("--memory lots", 2, "64M"),
        ("--max-file-size 0", 2, "5G"),
        ("--dtype int3", 2, "int3"),
        ("--mesh tp=2 --rules mamba", 1, "bert, deepseek"),
        ("--mesh tp=2 --layout *.wieght=tp,-", 1, "matches no tensor"),
        ("--mesh tp=2 --layout a.*=tp,-", 1, "'a.bias' is float32[10]"),
        ("--mesh tp=4 --layout a.bias=tp", 1, "ceil"),
        ("--mesh tp=2 --layout a.bias=tp/head", 1, "config.json"),
    ],
)
def test_mistakes_are_explained(source, tmp_path, arguments, status, reason):
    done = run("reshard", source, tmp_path / "out", *arguments.split(), status=status)
    assert reason in done.stderr
    assert list(tmp_path.iterdir()) == [source]


def test_show_lists_and_draws_a_checkpoint(source, tmp_path):
    run("reshard", source, tmp_path / "out", "--mesh=tp=2", "--layout=b.*=-,tp")
    lines = run("show", tmp_path / "out").stdout.splitlines()
    assert lines[-1].split() == ["b.weight", "float16[8,12]", "192", "B", "-,tp", "on", "tp=2"]
    facts = json.loads(run("show", tmp_path / "out", "--json").stdout)
    assert facts == sw.Checkpoint(tmp_path / "out").describe()
    picture = run("show", "--shape=8,12", "--mesh=tp=2", "--layout=-,tp").stdout
    assert run("show", tmp_path / "out", "--tensor", "b.weight").stdout == picture


def test_show_draws_a_layout(tmp_path):
    layout = ["--mesh", "x=2,y=4", "--layout", "x,y"]
    assert "┼" in run("show", "--shape", "8,8", *layout, "--svg", tmp_path / "a.svg").stdout
    assert ET.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")
    boxes = json.loads(run("show", "--shape", "8,8", *layout, "--json").stdout)["boxes"]
    assert boxes[5] == [[[4, 2], [4, 2], [0, 0]]]
    assert "┼" in run("show", "--shape", "8,8", "--mesh", "x=2,y=4", "--layout", "y,x").stdout
    run("show", "--mesh", "x=2", "--layout", "-,x")
    run("show", "--shape", "8,eight", *layout, status=2)
    run("show", status=2)


def test_names_cannot_drive_the_terminal(tmp_path):
    save_file({"\x1b[2J": noise(1)}, tmp_path / "a.safetensors", {"\x1b": "\x1b"})
    assert b"\x1b" not in subprocess.check_output([TOOL, "show", tmp_path / "a.safetensors"])
