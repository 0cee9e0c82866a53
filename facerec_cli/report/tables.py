"""Put an evaluation into words and tables, for the terminal, the report and a paper."""

import math
import os
import re
from collections.abc import Sequence
from itertools import takewhile
from statistics import fmean
from typing import Any, NamedTuple

from ..core.errors import counted
from ..core.evaluation.experiment import Evaluation
from ..core.evaluation.results import Result, wilson
from .text import printable

MEASURES = {  # the fields of a record that give each measure's count and total
    "rank-1": ("rank1", "total"),
    "named right": ("named_right", "total"),
    "named wrong": ("named_wrong", "total"),
    "strangers named": ("strangers_named", "strangers"),
}
LATEX_ESCAPES = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[*"},  # after a line break they would be its arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


class Table(NamedTuple):
    """Cells of plain text. The first `labels` columns hold words, and the others figures."""

    header: list[str]
    rows: list[list[str]]
    labels: int


def group_by_probes(results: Sequence[Result]) -> list[list[Result]]:
    """Group the results that share a set of probes and a degradation, one for each method."""
    groups: dict[object, list[Result]] = {}
    for result in results:
        groups.setdefault((result.probes, result.degradation), []).append(result)
    return list(groups.values())


def measures_of(results: Sequence[Result], closed: bool) -> list[str]:
    """List the measures worth showing. A `closed` experiment has only rank-1."""
    return list(MEASURES)[: 1 if closed else 4 if any(r.strangers for r in results) else 3]


def column_names(groups: Sequence[Sequence[Result]]) -> list[str]:
    """Name each group by its degradation and its probes, without the folders that all share."""
    sets = {group[0].probes: group[0].probes.rstrip(os.sep).split(os.sep) for group in groups}
    folders = zip(*(parts[:-1] for parts in sets.values()), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, folders)))

    def name(result: Result) -> str:
        probes, damage = os.sep.join(sets[result.probes][shared:]), result.degradation
        return probes if not damage else str(damage) if len(sets) == 1 else f"{probes} {damage}"

    return [name(group[0]) for group in groups]


def comparison_table(evaluation: Evaluation) -> Table:
    """Tabulate percentages, with a row for each method and a column for each set of probes.

    If there are several measures, each takes a group of rows. If there is only one set of probes,
    the measures are the columns.
    """
    groups = group_by_probes(evaluation.results)
    measures = measures_of(evaluation.results, evaluation.closed)
    by_method = list(zip(*([result.record() for result in group] for group in groups), strict=True))
    if len(groups) == 1:
        rows = [[r["method"], *(_cell(r, measure) for measure in measures)] for (r,) in by_method]
        return Table(["method", *measures], rows, 1)
    rows = [
        ["" if number else measure, records[0]["method"], *(_cell(r, measure) for r in records)]
        for measure in measures
        for number, records in enumerate(by_method)
    ]
    if len(measures) > 1:
        return Table(["measure", "method", *column_names(groups)], rows, 2)
    table = Table(["method", *column_names(groups)], [row[1:] for row in rows], 1)
    is_degraded = any(result.degradation for result in evaluation.results)
    if evaluation.protocol and evaluation.protocol.shows_average and not is_degraded:
        table.header.append("average")
        for row, records in zip(table.rows, by_method, strict=True):
            row.append(f"{100 * fmean(r['rank1'] / r['total'] for r in records):.1f}")
    return table


def _cell(record: dict[str, Any], measure: str) -> str:
    """Format one measure. Over several splits, rank-1 is their mean and deviation."""
    count, total = (record[name] for name in MEASURES[measure])
    if measure == "rank-1" and record["rank1_std"] is not None:
        return f"{100 * record['rank1_mean']:.1f} ± {100 * record['rank1_std']:.1f}"
    return f"{100 * count / total:.1f}" if total else "-"


def markdown(table: Table) -> list[str]:
    """Return the lines of a Markdown pipe table."""

    def line(cells: Sequence[str]) -> str:
        escaped = (re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(cell)) for cell in cells)
        return f"| {' | '.join(escaped)} |"

    rule = ["---"] * table.labels + ["---:"] * (len(table.header) - table.labels)
    return [line(table.header), line(rule), *map(line, table.rows)]


def latex(table: Table) -> list[str]:
    """Return the lines of a LaTeX `tabular`, which needs no package."""

    def line(cells: Sequence[str]) -> str:
        return (
            " & ".join(printable(cell).translate(str.maketrans(LATEX_ESCAPES)) for cell in cells)
            + r" \\"
        )

    columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", line(table.header)]
    for number, row in enumerate(table.rows):
        if number == 0 or (table.labels > 1 and row[0]):
            lines.append(r"\hline")
        lines.append(line(row))
    return [*lines, r"\hline", r"\end{tabular}"]


def percent(count: int, total: int) -> str:
    """Format a share as a percentage with its 95% interval, which is rounded outwards."""
    if not total:
        return "-"
    low, high = wilson(count, total)
    return (
        f"{100 * count / total:.1f} ({math.floor(100 * low + 1e-6)}-{math.ceil(100 * high - 1e-6)})"
    )


def heading(result: Result) -> str:
    """Describe a result's set of probes: its name, its degradation and its size."""
    damage = f" with {result.degradation}" if result.degradation else ""
    strangers = f", {counted(len(result.strangers), 'stranger')}" if result.strangers else ""
    return f"{result.probes}{damage}: {counted(len(result.known), 'probe')}{strangers}"
