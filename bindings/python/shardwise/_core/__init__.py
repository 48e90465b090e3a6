"""The binding's foundation: the C ABI as Python calls (see `abi`), errors, arrays and functions."""
