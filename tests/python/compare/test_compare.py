"""The comparison's arithmetic, and its refusal to run where servers could be reached."""

import json
import socket
import subprocess
from xml.etree import ElementTree

import pytest

from tools.compare import isolated

LINES = [
    {"machine": "2 cores of an abacus"},
    {"peer": "torch", "version": "2.10"},
    {"peer": "torch", "workload": "pack_2d", "seconds": 0.009},
    {"peer": "torch", "workload": "pack_2d", "seconds": 0.006},
    {"peer": "tf", "workload": "pack_2d", "seconds": 0.012},
    {"peer": "numpy", "workload": "pack_2d", "seconds": 0.001},
    {"peer": "shardwise", "workload": "pack_2d", "seconds": 0.003},
    {"peer": "ray", "workload": "recover", "seconds": 1.5},
    {"peer": "shardwise", "workload": "recover", "seconds": 1.0},
]


def test_the_table_compares_with_the_fastest_frameworks_best_round(checkout, tmp_path):
    given = tmp_path / "given.jsonl"
    given.write_text("\n".join(map(json.dumps, LINES)))
    command = [checkout / "tools/compare/run", "--results", given, "--out", tmp_path]
    table = subprocess.check_output(command, text=True).splitlines()
    assert table[2] == "| `pack_2d` | 3 ms | PyTorch 6 ms | 2x | 12 ms | 1 ms |"
    assert table[3] == "| `recover` | 1 s | Ray 1.5 s | 1.5x |  |  |"
    assert table[-1] == "Measured on 2 cores of an abacus, with PyTorch 2.10."
    assert "1.5x Ray" in ElementTree.parse(tmp_path / "plot.svg").getroot().itertext()


def test_nothing_is_measured_beside_a_real_network(monkeypatch):
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    with pytest.raises(SystemExit, match="more than loopback"):
        isolated.main("os", "abort", "[]")
