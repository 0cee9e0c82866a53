"""An evaluation's shares and headings as text, the same in the terminal and in the report."""

import math

from ..core.errors import counted
from ..core.evaluation.results import Result, wilson


def percent(count: int, total: int) -> str:
    """With its 95% interval, rounded outwards."""
    if not total:
        return "-"
    low, high = wilson(count, total)
    return (
        f"{100 * count / total:.1f} ({math.floor(100 * low + 1e-6)}-{math.ceil(100 * high - 1e-6)})"
    )


def heading(result: Result, label: str) -> str:
    damage = f" with {result.degradation}" if result.degradation else ""
    strangers = f", {counted(len(result.strangers), 'stranger')}" if result.strangers else ""
    return f"{label}{damage}: {counted(len(result.known), 'probe')}{strangers}"
