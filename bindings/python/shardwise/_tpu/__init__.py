"""Replicas and their collectives."""
