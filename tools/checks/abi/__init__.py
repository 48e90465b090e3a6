"""What is derived from the C headers: the guard of the ABI, and the reference."""
