"""Installs the Python package outside the checkout, from a wheel and from a git URL."""

import json
import re
import shutil
import sys

import pytest
from commands import run

from tools.setup import conda

pytestmark = pytest.mark.timeout(3600)

USE = """
import pathlib, sys, numpy as np, shardwise as sw
array = np.arange(8).reshape(4, 2)
assert (sw.to_numpy(sw.pack_numpy(array, sw.Layout(["x", None], sw.Mesh({"x": 2})))) == array).all()
package = pathlib.Path(sw.__file__).parent
assert pathlib.Path(sys.prefix) in package.parents
assert package in pathlib.Path(sw.library_path()).parents
assert (package / "py.typed").is_file() and (package / "notices/NOTICE.md").is_file()
"""


def install_and_use(python, requirement, folder):
    run(python, "-m", "venv", folder / "env")
    run(folder / "env/bin/pip", "install", "--no-compile", requirement, timeout=3600)
    run(folder / "env/bin/python", "-c", USE, cwd=folder)
    report = run(folder / "env/bin/shardwise", "train", "--json", cwd=folder)
    assert json.loads(report)["test_accuracy"] >= 0.95


def test_one_wheel_serves_the_oldest_python(checkout, tmp_path):
    if not conda.client():
        pytest.skip("Python 3.10 comes from conda-forge, and micromamba is not installed")
    build = ["-m", "pip", "wheel", "--no-deps", f"--wheel-dir={tmp_path}", checkout]
    run(sys.executable, *build, timeout=3600)
    (wheel,) = tmp_path.glob("*.whl")
    assert re.fullmatch(r"shardwise-[\d.]+-cp310-abi3-\w*linux\w+\.whl", wheel.name)
    install_and_use(conda.environment("oldest-python") / "bin/python", wheel, tmp_path)


def test_a_git_url(checkout, tmp_path):
    # A repository of the files as they are now, committed or not.
    copy = tmp_path / "repository"
    listing = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=checkout)
    for name in listing.split("\0"):
        if (checkout / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(checkout / name, copy / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Copy"]):
        run("git", *command, cwd=copy)
    install_and_use(sys.executable, f"git+{copy.as_uri()}", tmp_path)
