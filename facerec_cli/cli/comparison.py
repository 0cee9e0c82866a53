"""The table that `evaluate` shows on a terminal: methods side by side, within 80 columns."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..report.text import printable
from .output import say, styled, table

if TYPE_CHECKING:
    from ..core.evaluation.results import Result

HEADER = ("method", "rank-1", "named right", "named wrong", "strangers", "ms")


def show(results: Sequence["Result"]) -> None:
    from ..report.figures import heading, percent

    groups = defaultdict(list)
    for result in results:
        groups[result.probes, result.degradation].append(result)
    for group in groups.values():
        say(styled(printable(heading(group[0], group[0].probes)), "cyan"))
        records, rows = [result.record() for result in group], []
        for record in records:
            shares = [
                percent(record[name], record["total"])
                for name in ("rank1", "named_right", "named_wrong")
            ]
            shares.append(percent(record["strangers_named"], record["strangers"]))
            rows.append([record["method"], *shares, f"{record['ms_per_probe']:.1f}"])
        table(HEADER, rows, right=HEADER[1:])
        for record in records:
            if record["rank1_std"] is not None:
                mean, deviation = 100 * record["rank1_mean"], 100 * record["rank1_std"]
                spread = f"{mean:.1f} ± {deviation:.1f} over {record['splits']} splits"
                say(printable(f"{record['method']}: rank-1 is {spread}"))
        confused = sum((result.confusions() for result in group), Counter()).most_common(3)
        for number, ((truth, taken), count) in enumerate(confused):
            say(
                printable(
                    f"{'' if number else 'most confused:':15}{truth} taken for {taken} ({count})"
                )
            )
        say("")
    say("Percent (95% interval). strangers: how many got a name. ms: a probe on one core.")
