"""XLA's CPU plug-in with four devices."""

import functools
import subprocess
from pathlib import Path

import shardwise as sw


@functools.cache
def plugin_path():
    """The plug-in of the development environment, also when the frameworks' one is running."""
    python = Path(__file__).parents[3] / "tools/python"
    code = "import xla_plugins.xla_cpu_pjrt as plugin; print(plugin.__path__[0])"
    folder = subprocess.check_output([python, "--no-build", "-c", code], text=True)
    return Path(folder.strip()) / "xla_cpu_pjrt.so"


def devices(count=4):
    return sw.load_pjrt_plugin(plugin_path(), {"cpu_device_count": count})
