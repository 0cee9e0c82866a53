"""The model file, and everything that changes it."""
