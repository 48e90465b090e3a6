"""What the calls that move data take."""

from __future__ import annotations

import os
from collections.abc import Callable

Path = str | os.PathLike[str]
Progress = Callable[[int, int], object]


def watching(progress: Progress | None) -> Progress:
    """Returns a callback for the library. Running any Python at all is what lets Ctrl-C in."""

    def report(done: int, total: int) -> None:
        if progress is not None:
            progress(done, total)

    return report
