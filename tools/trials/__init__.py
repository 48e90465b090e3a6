"""Runs on real processes that show the exactly-once promise holding under faults."""
