"""Arithmetic on boxes: x, y, width and height."""

from .images import Box


def intersection(a: Box, b: Box) -> float:
    """The area that lies in both."""
    across, down = (max(0, min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i])) for i in (0, 1))
    return across * down


def overlap(a: Box, b: Box) -> float:
    """Intersection over union."""
    shared = intersection(a, b)
    return shared / (a[2] * a[3] + b[2] * b[3] - shared or 1)
