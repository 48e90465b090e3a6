"""The public headers."""

from __future__ import annotations

import re
from pathlib import Path

from tools.bindgen.declarations import Declarations
from tools.setup import cache

FOLDER = cache.CHECKOUT / "c_api/include/shardwise"


def declarations() -> Declarations:
    """Returns what all of them declare."""
    return Declarations(sorted(FOLDER.glob("*.h")))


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
