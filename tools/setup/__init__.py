"""Installs what the build, the tests and the linters need, without root, outside the checkout."""
