"""The command line, the benchmarks, and the scripts that build and check the project."""
