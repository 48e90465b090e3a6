"""The public headers, read with the parser that the Python package binds them with."""

from __future__ import annotations

import re
import runpy
from pathlib import Path
from typing import Any

from tools.setup import cache

FOLDER = cache.CHECKOUT / "c_api/include/shardwise"

# Loaded by its path, since importing the package would need the built library.
_PARSER = runpy.run_path(str(cache.CHECKOUT / "bindings/python/shardwise/_core/header.py"))


def declarations(*files: Path) -> Any:
    """Returns the `Declarations` of these headers."""
    return _PARSER["Declarations"](files)


def amalgamate(folder: Path) -> str:
    """Returns shardwise.h with everything of ours that it includes, and without comments."""
    seen = set()

    def expand(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        code = re.sub(r" */\*.*?\*/", "", (folder / name).read_text(), flags=re.DOTALL)
        return re.sub(r'#include "shardwise/(\w+\.h)"', lambda match: expand(match[1]), code)

    return "".join(f"{line}\n" for line in expand("shardwise.h").splitlines() if line.strip())
