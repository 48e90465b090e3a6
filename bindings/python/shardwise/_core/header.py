"""Where bindings/rust/generate.py looks for the header parser. It is no part of the package."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[4]))

from tools.bindgen.declarations import Declarations

__all__ = ["Declarations"]
