"""Works through each page of the manual as a reader would: block by block, in an empty folder."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import manual
import numpy as np
import pytest
from cluster.cluster_support import private_network
from safetensors.numpy import save_file

import shardwise as sw
from tools.benchmarks.tpu.jobs import SHARED_MEMORY_ONLY
from tools.setup import toolchains
from tools.setup.cache import CHECKOUT

pytestmark = pytest.mark.timeout(1800)  # A page may be the first to build the installation.

FRAMEWORK = re.compile(r"\b(import|from) (tensorflow|jax|torch|transformers)\b")
LAUNCHER = re.compile(r"\b(mpiexec|torchrun)\b")  # These listen on every interface.
RAY = re.compile(r"\b(import|from) ray\b|RayCluster")

C_STATEMENTS = """#include <shardwise/shardwise.h>
#include <stdio.h>
int main(void) {
%s
  fputs(sw_error_message(error), stderr);
  return error != NULL;
}
"""


def write_gpt2(path):
    shapes = {"attn.c_attn": (24, 72), "attn.c_proj": (24, 24), "mlp.c_fc": (24, 96)}
    shapes["mlp.c_proj"] = (96, 24)
    tensors = {"wte.weight": np.ones((50, 24), np.float32)}
    for name, shape in shapes.items():
        tensors[f"h.0.{name}.weight"] = np.ones(shape, np.float32)
        tensors[f"h.0.{name}.bias"] = np.ones(shape[1], np.float32)
    path.mkdir()
    save_file(tensors, path / "model.safetensors")
    (path / "config.json").write_text('{"model_type": "gpt2", "n_embd": 24, "n_head": 12}')


# What the pages take the reader to have already, by its name there.
GIVEN = {
    "gpt2": write_gpt2,
    "data.npz": lambda path: shutil.copy(CHECKOUT / "tools/cli/train/digits.npz", path),
    "main.c": lambda path: shutil.copy(Path(__file__).parent / "client/main.c", path),
    "../shardwise": lambda path: path.symlink_to(CHECKOUT),
}


def save(name, text):
    return f"mkdir -p {Path(name).parent}; printf %s {shlex.quote(text)} > {name}"


def c_commands(text):
    """A block of C is a program, a plug-in, or statements that leave `error` NULL."""
    library = Path(sw.library_path())
    flags = ["-std=c99", "-Wall", "-Werror", f"-I{sw.include_path()}"]
    cc = shlex.join(["cc", *flags, "main.c", str(library), f"-Wl,-rpath,{library.parent}"])
    if "sw_plugin_init" in text:
        load = "python -c 'import shardwise; shardwise.load_plugin(\"./a.out\")'"
        return [save("main.c", text), f"{cc} -shared -fPIC", load]
    return [save("main.c", text if "main(" in text else C_STATEMENTS % text), cc, "./a.out"]


def console_commands(text):
    for command, output in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
        yield f"{command} | diff - <(printf %s {shlex.quote(output)})"


COMMANDS = {
    "sh": lambda text: [text],
    "console": console_commands,
    "c": c_commands,
    "rust": lambda text: [save("src/main.rs", text), "cargo run --quiet --offline"],
}


def script(blocks):
    """Returns a page as a shell script. Its Python is one program, which runs where it ends."""
    python = [block for block in blocks if block.language == "python" and not block.file]
    program = ""
    for block in python:  # Padded, so that a traceback has the page's line numbers.
        program += "\n" * (block.line - program.count("\n")) + block.text
    commands = [save("program.py", program)]
    for index, block in enumerate(blocks):
        commands.append(f"echo '== the block at line {block.line}' >&2")
        if block.file:
            readers = "".join(later.text for later in blocks[index + 1 :])
            is_implied = block.file in ("Cargo.toml", "CMakeLists.txt")
            assert is_implied or block.file in readers, f"no later block uses {block.file}"
            commands.append(save(block.file, block.text))
        elif block.equals:
            assert json.loads(block.text) == json.loads((CHECKOUT / block.equals).read_text())
        elif block in python:
            commands += ["python program.py"] * (block is python[-1])
        elif not block.is_output:
            assert block.language in COMMANDS, f"nothing runs line {block.line}: see testing.md"
            commands += COMMANDS[block.language](block.text)
    return "\n".join(commands)


def follow(blocks, home):
    """Runs the blocks that can be run, with `home` as the reader's home folder."""
    blocks = [block for block in blocks if not block.norun]
    code = "".join(block.text for block in blocks)
    assert not RAY.search(code), "Ray needs the precautions of its own test: mark the block norun"
    for program in ("cmake", "pkg-config"):
        if program in code and not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    (folder := home / "work").mkdir()
    for name, make in GIVEN.items():
        if name in code:
            make(folder / name)

    is_rust = any(block.language == "rust" for block in blocks)
    environment = {
        "CARGO_HOME": str(Path.home() / ".cargo"),
        "RUSTUP_HOME": str(Path.home() / ".rustup"),
        **(toolchains.environment("rust") if is_rust else os.environ),
        **SHARED_MEMORY_ONLY,
        "GLOO_SOCKET_IFNAME": "lo",
        "HOME": str(home),
    }
    programs = [Path(sw.__file__).parent / "bin", Path(sys.executable).parent]
    environment["PATH"] = ":".join(map(str, [*programs, environment["PATH"]]))
    real_home, checkout = shlex.quote(str(Path.home())), shlex.quote(str(CHECKOUT))
    bazel = f'tools/bazel() (cd {checkout} && HOME={real_home} command tools/bazel "$@")'
    (home / "page.sh").write_text(f"set -euo pipefail\n{bazel}\n{script(blocks)}\n")
    command = [*(private_network() if LAUNCHER.search(code) else []), "bash", home / "page.sh"]
    result = subprocess.run(
        command, cwd=folder, env=environment, input="", capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    for block in blocks:
        assert not block.is_output or block.text in result.stdout, result.stdout


def pages_with_something_to_run():
    for page in manual.PAGES:
        if code := "".join(block.text for block in manual.blocks_of(page) if not block.norun):
            marks = [pytest.mark.frameworks] if FRAMEWORK.search(code) else []
            yield pytest.param(page, id=manual.name_of(page), marks=marks)


@pytest.mark.parametrize("page", list(pages_with_something_to_run()))
def test_a_page_works_as_written(page, tmp_path):
    follow(manual.blocks_of(page), tmp_path)


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("```sh\nshardwise show --shap 4\ntrue\n```", "--shap"),
        ("```python\n\n```\nThen:\n```python\n1 / 0\n```", "line 6"),
        ('```c\nsw_mesh* m;\nsw_error* error = sw_mesh_parse("x=0", 3, &m);\n```', "'x'"),
        ("```console\n$ echo one\ntwo\n```", "> two"),
        ("```sh\necho one\n```\n```text\ntwo\n```", "one"),
        ("```text\nimport shardwise\n```", "nothing runs"),
        ("```c file=lost.c\nnonsense\n```", "no later block"),
    ],
)
def test_a_wrong_page_fails(page, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint):
        follow(manual.parse(page), tmp_path)
