"""Shardwise spreads arrays, variables and datasets over devices and machines.

>>> import numpy as np, shardwise as sw
>>> layout = sw.Layout(["x", None], sw.Mesh({"x": 2}))
>>> [part.shape for part in sw.pack_numpy(np.zeros((4, 3)), layout).components()]
[(2, 3), (2, 3)]
"""

import typing as _typing

from shardwise._checkpoint import *  # noqa: F403
from shardwise._cluster import *  # noqa: F403
from shardwise._coordinator import *  # noqa: F403
from shardwise._core import *  # noqa: F403
from shardwise._core.abi import lib as _lib
from shardwise._data import *  # noqa: F403
from shardwise._dtensor import *  # noqa: F403
from shardwise._layout import *  # noqa: F403
from shardwise._pjrt import *  # noqa: F403
from shardwise._tpu import *  # noqa: F403
from shardwise._values import *  # noqa: F403

__version__: str = _lib.sw_version()

if not _typing.TYPE_CHECKING:  # Type checkers follow the imports above, but help() needs a list.
    __all__ = [name for name in dir() if not name.startswith("_")]
