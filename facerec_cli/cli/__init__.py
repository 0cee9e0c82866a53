"""The commands: options in, records out, no numerics."""
