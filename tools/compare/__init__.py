"""Measures Shardwise beside its peers. `tools/compare/run --help` says how."""
