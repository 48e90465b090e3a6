"""The linters and the test runner."""
