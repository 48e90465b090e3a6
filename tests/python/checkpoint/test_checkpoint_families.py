"""`--rules auto` on each family of models: the shards are proved by computing with them."""

import fnmatch
import json
import os
from pathlib import Path

import pytest
from checkpoint_helpers import run
from tiny_models import MODELS, make_model, run_model

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

REFUSED = {("phi3, two key heads", 3): "would straddle two groups"}
EXPECTED_WARNINGS = ("unequal numbers of", "every rank has all the key", "a norm over all heads")
BLOCK_ENDS = (
    "o_proj",
    "attn.out_proj",
    "down_proj",
    "c_proj",
    "fc2",
    "output.dense",
    "Attention.o",
    ".wo",
    "attn.proj",
)


@pytest.fixture(scope="module", params=MODELS)
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return request.param, make_model(request.param, folder), folder


def load_files(folder):
    from safetensors.torch import load_file

    return [load_file(path) for path in sorted(folder.glob("*.safetensors"))]


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_the_ranks_compute_what_the_whole_model_does(saved, ranks, tmp_path):
    from tensor_parallel import check_forward_pass

    name, model, folder = saved
    command = [
        "reshard",
        folder,
        tmp_path / "tp",
        f"--mesh=tp={ranks}",
        "--rules=auto",
        "--json",
        "--no-sync",
    ]
    if reason := REFUSED.get((name, ranks)):
        assert reason in run(*command, status=1).stderr
        return
    for warning in json.loads(run(*command).stdout)["warnings"]:
        assert any(text in warning for text in EXPECTED_WARNINGS), warning

    joints = check_forward_pass(model, run_model, *load_files(folder), load_files(tmp_path / "tp"))
    ends = {n for n, _ in model.named_modules() if n.endswith(BLOCK_ENDS) and "merger" not in n}
    assert ends and ends <= set(joints)
    run("verify", tmp_path / "tp", "--against", folder)

    # The files alone, as a trainer leaves them.
    (tmp_path / "tp/shardwise.json").unlink()
    run(
        "verify",
        tmp_path / "tp",
        f"--from-mesh=tp={ranks}",
        "--from-rules=auto",
        "--against",
        folder,
    )


def test_the_cuts_are_those_of_transformers_own_plan(saved, tmp_path):
    from tensor_parallel import local_parameters

    _, model, folder = saved
    if not model.tp_plan:
        pytest.skip("transformers has no tp_plan for it")
    run("reshard", folder, tmp_path / "tp", "--mesh=tp=2", "--rules=auto", "--no-sync")
    local = local_parameters(model, *load_files(folder), load_files(tmp_path / "tp")[0])
    checked = 0
    for glob, style in model.tp_plan.items():
        axis = -2 if "colwise" in style else -1 if "rowwise" in style else None
        for name, whole in model.named_parameters():
            if axis is None or not fnmatch.fnmatch(name.removesuffix(".weight"), glob):
                continue
            cut = [a for a in (-2, -1) if local[name].shape[a] != whole.shape[a]]
            is_lone_head = "one key head" in saved[0] and name.endswith(
                ("k_proj.weight", "v_proj.weight")
            )
            assert cut == ([] if is_lone_head else [-2 if "embed" in style else axis]), (
                name,
                style,
            )
            checked += 1
    assert checked


NO_MODELS = pytest.param("", marks=pytest.mark.skip(reason="SHARDWISE_MODELS names no model"))


@pytest.mark.parametrize("name", os.environ.get("SHARDWISE_MODELS", "").split() or [NO_MODELS])
def test_a_real_model_goes_there_and_back(name, tmp_path):
    import torch
    import transformers
    from huggingface_hub import snapshot_download
    from tensor_parallel import check_forward_pass

    files = {"allow_patterns": ["model.safetensors", "*.json"], "ignore_patterns": "*/*"}
    folder = Path(name if os.path.isdir(name) else snapshot_download(name, **files))
    run("reshard", folder, tmp_path / "tp4", "--mesh=tp=4", "--rules=auto")
    run("reshard", tmp_path / "tp4", tmp_path / "tp3", "--mesh=tp=3", "--rules=auto")
    run("reshard", tmp_path / "tp3", tmp_path / "back")
    run("verify", tmp_path / "back", "--against", folder)

    kind = getattr(transformers, transformers.AutoConfig.from_pretrained(folder).architectures[0])
    model = kind.from_pretrained(
        tmp_path / "back", dtype=torch.float64, attn_implementation="eager"
    )
    for ranks in ("tp4", "tp3"):
        whole, *shards = (
            {key: tensor.double() for key, tensor in file.items()}
            for file in load_files(folder) + load_files(tmp_path / ranks)
        )
        assert check_forward_pass(model, run_model, whole, shards)
