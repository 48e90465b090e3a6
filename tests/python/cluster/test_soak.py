import re
import sys

from cluster_support import run

from tools.trials import planted_bugs, soak


def test_a_short_soak(checkout):
    result = run(sys.executable, "-m", "tools.trials.soak", "--seconds=3", cwd=checkout)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.match(r"4000 rows counted exactly .* [1-9]\d* kills and [1-9]", result.stdout)


def test_a_short_soak_of_a_job(checkout):
    result = run(sys.executable, "-m", "tools.trials.job_soak", "--seconds=6", cwd=checkout)
    # So short a run is still warming up, so its memory says nothing.
    assert result.returncode == 0 or "not flat" in result.stderr, result.stdout + result.stderr
    assert re.search(r"2000 rows counted exactly [1-9]\d* each", result.stdout)


def test_each_planted_bug_has_one_place_in_the_source(checkout):
    for bug in planted_bugs.BUGS:
        assert (checkout / bug.file).read_text().count(bug.right) == 1, bug.what


def test_growth_is_noticed():
    early = {"coordinator": (50.0, 20), "ps:0": (10.0, 10)}
    late = {"coordinator": (60.0, 21), "ps:0": (10.5, 30)}
    assert soak.growth(early, late) == ["coordinator's memory", "ps:0's descriptors"]
