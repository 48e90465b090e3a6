"""`python -m tools.compare.isolated MODULE FUNCTION JSON` calls a function.

Every measuring process starts here, and only in a network namespace that has nothing but loopback:
TensorFlow's and Ray's servers listen on every interface, without authentication.
"""

from __future__ import annotations

import importlib
import json
import os
import sys

from tools.setup import namespace

_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise Ray replaces 127.0.0.1 with whichever address routes to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}


def main(module: str, function: str, arguments: str) -> None:
    if not namespace.is_private():
        sys.exit("This network namespace has more than loopback. Use tools/compare/run.")
    namespace.raise_loopback()
    os.environ.update(_ENVIRONMENT)
    getattr(importlib.import_module(module), function)(*json.loads(arguments))


if __name__ == "__main__":
    main(*sys.argv[1:])
