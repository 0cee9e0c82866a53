"""Experiments: who is enrolled, what is searched for, and how it went."""
