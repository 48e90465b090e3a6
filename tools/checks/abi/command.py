"""check: compare with the baseline. record: make this checkout the baseline. reference: write
docs/reference and the Rust declarations from the headers."""

from __future__ import annotations

import argparse
import runpy

from tools.checks.abi import guard, reference
from tools.setup import bazel, cache


def main(arguments: list[str]) -> int:
    """Runs the command line."""
    parser = argparse.ArgumentParser(prog="tools/abi", description=__doc__)
    parser.add_argument("action", choices=["check", "record", "reference"])
    action = parser.parse_args(arguments).action
    if action == "reference":
        reference.write()
        runpy.run_path(str(cache.CHECKOUT / "bindings/rust/generate.py"), run_name="__main__")
        return 0
    library = (
        bazel.build("//c_api/artifacts:libshardwise.so.1") / "c_api/artifacts/libshardwise.so.1"
    )
    # Recording comes after this too, so that it cannot be used to bless a break.
    if faults := guard.check(library):
        print(*faults, "These changes break the ABI; see docs/abi.md.", sep="\n")
        return 1
    print("The ABI is compatible with the baseline.")
    if action == "record":
        guard.record(library)
        print(f"Recorded {guard.BASELINE}")
    return 0
