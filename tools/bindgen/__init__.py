"""Reads the C headers, and generates the calls into C of the Python package."""
