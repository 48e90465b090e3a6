"""Clusters: where a coordinator's workers and parameter servers run."""
