"""The commands. Each reads its options, calls the library in `core`, and prints the result."""
