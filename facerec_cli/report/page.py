"""The report of an evaluation: one HTML page that needs nothing else."""

from collections import defaultdict
from typing import Any

from markupsafe import Markup
from matplotlib.figure import Figure

from .. import __version__
from ..core.evaluation.experiment import Evaluation
from ..core.evaluation.results import Result
from ..core.parallel.threads import Workers
from . import mistakes, plots
from .figures import heading, percent
from .templates import filled

MOST_HISTOGRAMS = 60


def render(evaluation: Evaluation, workers: Workers, private: bool) -> str:
    """Unless it is `private`, the page holds no picture, name or path."""
    results = evaluation.results
    sets = dict.fromkeys(result.probes for result in results)
    labels = {name: name if private else f"Probe set {n}" for n, name in enumerate(sets, 1)}
    pictures = mistakes.illustrate(evaluation, results, workers) if private else [[]] * len(results)

    groups: dict[object, list[tuple[Result, Any]]] = defaultdict(list)
    for result, shown in zip(results, pictures, strict=True):
        groups[result.probes, result.degradation].append((result, shown))
    sections = []
    for number, group in enumerate(groups.values()):
        members = [result for result, _ in group]
        first, detailed = members[0], number * len(members) < MOST_HISTOGRAMS
        sections.append(
            {
                "title": heading(first, labels[first.probes]),
                "records": [result.record() for result in members],
                "cmc": first.known and _svg(plots.cmc(members, evaluation.people)),
                "tradeoff": first.known
                and first.strangers
                and _svg(plots.tradeoff(members, evaluation.fpir)),
                "histograms": [(r.method, _svg(plots.histogram(r))) for r in members if detailed],
                "mistakes": [(r.method, len(r.mistakes), shown) for r, shown in group if shown],
            }
        )

    return filled(
        "page.html",
        version=__version__,
        evaluation=evaluation,
        private=private,
        sections=sections,
        sweeps=[
            (f"{labels[probes]}: accuracy against {kind}", map(_svg, charts.values()))
            for probes, kind, charts in plots.sweeps(results, evaluation.closed)
        ],
        percent=percent,
        line_style=plots.line_style,
    )


def _svg(figure: Figure) -> Markup:
    return Markup(plots.as_svg(figure))
