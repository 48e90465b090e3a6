"""The Go, Java and Node examples, run against the built library as their comments say."""

import re
import shutil
import subprocess

import pytest

import shardwise as sw
from tools.setup import toolchains

# How to fetch or build each, and how to run it.
COMMANDS = {
    "go": (["go", "build", "-o", "tour"], ["./tour"]),
    "java": (None, ["java", "--enable-native-access=ALL-UNNAMED", "Tour.java"]),
    "node": (["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], ["node", "tour.js"]),
}
EXPECTED = "reshard 2 3 6 7 variable 11 22 dataset 3 7 9 all-reduce 10 10 10 10 schedule 49"


@pytest.mark.timeout(1200)  # The first run may install a toolchain.
@pytest.mark.parametrize("language", COMMANDS)
def test_tour(language, checkout, tmp_path):
    folder = tmp_path / language
    ignore = shutil.ignore_patterns("node_modules")
    shutil.copytree(checkout / "examples" / language, folder, ignore=ignore)
    environment = toolchains.environment(language) | {"CGO_ENABLED": "0"}
    options = {"cwd": folder, "env": environment, "check": True, "text": True}
    prepare, program = COMMANDS[language]
    if prepare:
        subprocess.run(prepare, **options)
    output = subprocess.run([*program, sw.library_path()], stdout=subprocess.PIPE, **options).stdout
    assert " ".join(re.findall(r"[\w-]+", output)) == EXPECTED
