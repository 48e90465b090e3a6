"""The `shardwise` command, which becomes the compiled program that ships in this package."""

import os
import signal
import sys

from shardwise._core.library import tool_path


def main() -> None:
    """Replaces this process with the program."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited.
    os.execv(tool_path(), ["shardwise", *sys.argv[1:]])


if __name__ == "__main__":
    main()
