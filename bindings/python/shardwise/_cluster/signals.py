"""Signal handlers that belong to one process."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Sequence
from types import FrameType


def handle_in_this_process(
    numbers: Sequence[int], handler: Callable[[int, FrameType | None], object]
) -> None:
    """Installs `handler` for these signals. A forked child gets back the handlers of before."""
    earlier = {number: signal.signal(number, handler) for number in numbers}
    forking = threading.local()

    # The signals are blocked across the fork, or one sent to a child at once would be lost.
    def block() -> None:
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def restore() -> None:
        for number, its_handler in earlier.items():
            if signal.getsignal(number) is handler:
                signal.signal(number, signal.SIG_DFL if its_handler is None else its_handler)
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=restore)
