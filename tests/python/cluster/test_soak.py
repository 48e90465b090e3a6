import re
import sys

from cluster_support import run

from tools.trials import soak


def test_a_short_soak(checkout):
    result = run(sys.executable, "-m", "tools.trials.soak", "--seconds=3", cwd=checkout)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.match(r"4000 rows counted exactly .* [1-9]\d* kills and [1-9]", result.stdout)


def test_growth_is_noticed():
    early = {"coordinator": (50.0, 20), "ps:0": (10.0, 10)}
    late = {"coordinator": (60.0, 21), "ps:0": (10.5, 30)}
    assert soak.growth(early, late) == ["coordinator's memory", "ps:0's descriptors"]
