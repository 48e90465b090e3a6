"""Fills the wheel with what Bazel builds. Hatchling runs this, as pyproject.toml says."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tools.setup import bazel, cache, compiler


class BazelHook(BuildHookInterface):  # type: ignore[misc]
    """Builds the package before the wheel is written, and clears up afterwards."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise SystemExit("For an editable shardwise, run Python as tools/python.")
        self._cleanup = contextlib.ExitStack()
        targets = ["//bindings/python:package", "//third_party:notices"]
        try:
            outputs = self._cleanup.enter_context(bazel.build_once(cache.CHECKOUT, *targets))
        except cache.SetupError as error:
            raise SystemExit(f"error: {error}") from None
        build_data["pure_python"] = False
        glibc = compiler.GLIBC.replace(".", "_")
        build_data["tag"] = f"cp310-abi3-manylinux_{glibc}_{compiler.machine()}"
        build_data["force_include"] = {
            str(outputs / "bindings/python/package/shardwise"): "shardwise",
            str(outputs / "third_party/notices"): "shardwise/notices",
        }

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._cleanup.close()
