import os
import re
import subprocess
import sys
from pathlib import Path

from tools.checks.abi import headers


def test_the_c_test_of_release_orders_has_every_type(checkout):
    source = (checkout / "tests/c/memory/release_order_test.c").read_text()
    listed = {f"sw_{name}" for name in re.findall(r"X\((\w+)\)", source)}
    assert listed == headers.declarations().handles - {"sw_error"}


def test_misuse_of_any_function_is_survived(checkout, tmp_path):
    path = os.pathsep.join([os.environ.get("PYTHONPATH", ""), str(checkout)])
    result = subprocess.run(
        [sys.executable, Path(__file__).with_name("abi_misuse.py")],
        cwd=tmp_path,
        env={
            **os.environ,
            "PYTHONPATH": path,
            "MALLOC_PERTURB_": "165",
        },  # Overwrites freed memory.
        capture_output=True,
        text=True,
        timeout=240,
    )
    calls = result.stdout.splitlines()
    assert result.returncode == 0, f"after {calls[-1:]}:\n{result.stderr}"
    assert len(calls) > 1000
