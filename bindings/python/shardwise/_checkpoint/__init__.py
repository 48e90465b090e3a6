"""Checkpoints: reading, resharding and verifying files, and saving and restoring state."""
