"""The cluster coordinator, its remote and per-worker values, and the servers that it uses."""
