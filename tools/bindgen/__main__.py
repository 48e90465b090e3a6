"""Prints generated code: python3 -m tools.bindgen c|stub FILE..."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from tools.bindgen import c_source, stub

parser = argparse.ArgumentParser(prog="python3 -m tools.bindgen")
parser.add_argument("output", choices=["c", "stub"])
parser.add_argument("files", nargs="+", type=Path, help="headers; for a stub, Python sources too")
options = parser.parse_args()
headers = sorted(file for file in options.files if file.suffix == ".h")
sources = sorted(file for file in options.files if file.suffix == ".py")
sys.stdout.write(
    c_source.render(headers) if options.output == "c" else stub.render(headers, sources)
)
