"""Installs the Python package outside the checkout, from a wheel and from a git URL."""

import json
import platform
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

# Each framework brings its own Protobuf, Abseil and often gRPC. The workers load it too.
ONES = {"tensorflow": "tensorflow.ones", "jax": "jax.numpy.ones", "torch": "torch.ones"}
JOB = """
import {first}, {second}
import shardwise as sw

def step(keys, table):
    table.apply_gradients({ones}((len(keys), 2)), indices=keys % 4)

with (
    sw.LocalCluster(workers=1, ps=2) as cluster,
    sw.ClusterCoordinator(cluster, job="{first}-{second}", replicas=2) as coordinator,
):
    table = coordinator.create_table(2, sw.SGD(1.0), initializer=0, name="items")
    coordinator.map(step, sw.Dataset.range(40).batch(8), args=(table,), keep_results=False)
    coordinator.join()
    print(table.lookup(3))
"""


def run_a_job_beside_each_framework(folder):
    (package,) = folder.glob("env/lib/python3.??/site-packages/shardwise")
    (folder / "site").mkdir()
    (folder / "site/shardwise").symlink_to(package)
    python = conda.environment("frameworks") / "bin/python"
    variables = {"PYTHONPATH": str(folder / "site"), "JAX_PLATFORMS": "cpu"}
    for name, ones in ONES.items():
        for first, second in ((name, "shardwise"), ("shardwise", name)):
            program = JOB.format(first=first, second=second, ones=ones)
            assert run(python, "-c", program, cwd=folder, env=variables) == "[-10. -10.]\n"


def install_and_use(python, requirement, folder):
    run(python, "-m", "venv", folder / "env")
    run(folder / "env/bin/pip", "install", "--no-compile", requirement, timeout=3600)
    run(folder / "env/bin/python", "-c", USE, cwd=folder)
    report = run(folder / "env/bin/shardwise", "train", "--json", cwd=folder)
    assert json.loads(report)["test_accuracy"] >= 0.95
    run_a_job_beside_each_framework(folder)


def test_one_wheel_serves_the_oldest_python(checkout, tmp_path):
    build = ["-m", "pip", "wheel", "--no-deps", f"--wheel-dir={tmp_path}", checkout]
    run(sys.executable, *build, timeout=3600)
    (wheel,) = tmp_path.glob("*.whl")
    tag = f"manylinux_2_28_{platform.machine()}"
    assert re.fullmatch(rf"shardwise-[\d.]+-cp310-abi3-{tag}\.whl", wheel.name)
    audit = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert int(re.search(r'following platform tag: "manylinux_2_(\d+)_', audit)[1]) <= 28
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
