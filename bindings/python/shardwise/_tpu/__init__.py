"""Replicas and their collectives, and groups of processes."""
