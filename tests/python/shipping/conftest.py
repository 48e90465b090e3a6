import pytest
from commands import run

from tools.setup import libraries


@pytest.fixture(scope="session")
def prefix(checkout, tmp_path_factory):
    """An installation, moved after it was made to show that nothing in it names its place."""
    folder = tmp_path_factory.mktemp("installation")
    run("tools/bazel", "run", "//tools:install", "--", folder / "first", cwd=checkout)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def self_contained():
    """Skips a test of a promise that only the build from static archives makes."""
    if not libraries.is_static(libraries.prefix()):
        pytest.skip("this build links the shared libraries of a pkg-config prefix")
