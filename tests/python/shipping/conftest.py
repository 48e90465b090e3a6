import pytest
from commands import run


@pytest.fixture(scope="session")
def prefix(checkout, tmp_path_factory):
    """An installation, moved after it was made to show that nothing in it names its place."""
    folder = tmp_path_factory.mktemp("installation")
    run("tools/bazel", "run", "//tools:install", "--", folder / "first", cwd=checkout)
    return (folder / "first").rename(folder / "moved")
