"""The cluster coordinator, and its remote and per-worker values."""
