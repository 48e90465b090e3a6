"""What all Python tests share."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, and their children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    wanted = item.get_closest_marker("frameworks")
    if wanted and os.environ.get("SHARDWISE_ENVIRONMENT") != "frameworks":
        pytest.skip("needs the real frameworks: run with tools/python --frameworks")


@pytest.fixture(scope="session")
def checkout():
    """The root of the repository."""
    return CHECKOUT


@pytest.fixture(scope="session")
def shardwise_tool():
    """The path of the `shardwise` program that the package under test ships."""
    import shardwise

    return Path(shardwise.__file__).parent / "bin/shardwise"


@pytest.fixture
def build_c_example(tmp_path):
    """Compiles examples/NAME.c against the package under test, and returns the program."""
    import shardwise

    def build(name):
        library, program = Path(shardwise.library_path()), tmp_path / f"{name}_in_c"
        flags = [f"-I{shardwise.include_path()}", library, f"-Wl,-rpath,{library.parent}"]
        subprocess.run(["cc", CHECKOUT / f"examples/{name}.c", *flags, "-o", program], check=True)
        return program

    return build
