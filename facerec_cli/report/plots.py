"""Draw an evaluation's charts: as SVG for the report, and as PDF files for a paper."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ..core.evaluation.experiment import Evaluation
from ..core.evaluation.results import Result
from .files import Folder
from .pictures import AMBER, GREEN, INK
from .tables import column_names, group_by_probes
from .text import printable

RANKS = 20
CREATOR = "facerec"
LEGEND_ROWS = 14
SWEPT_COUNTS = {"rank1": "ranked first", "named_right": "named rightly"}
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "facerec",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "font.size": 10,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e5e7eb",
    "axes.axisbelow": True,
    "legend.frameon": False,
}
COLOURS = matplotlib.colormaps["tab10"](range(10))
DASHES = ("-", "--", ":")
PERCENT = FuncFormatter(lambda share, _: f"{round(100 * share, 4):g}%")


matplotlib.rcParams.update(STYLE)


def _new_chart(x: str, y: str, width: float = 5.2, height: float = 3.5) -> tuple[Figure, Axes]:
    """Make an empty chart of this size in inches, with the axis labels `x` and `y`."""
    figure = Figure((width, height))
    frame = 0.8 / width, 0.55 / height, 1 - 1.0 / width, 1 - 0.8 / height
    return figure, figure.add_axes(frame, xlabel=x, ylabel=y)


def as_svg(figure: Figure) -> str:
    """Return the figure as an SVG element. It has no legend, since the page shows one."""
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return svg.getvalue()[svg.getvalue().index("<svg") :]


def as_pdf(figure: Figure) -> bytes:
    """Return the figure as a PDF, with its legend. The same chart gives the same bytes."""
    (axes,) = figure.axes
    if entries := len(axes.get_legend_handles_labels()[1]):
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), ncols=-(-entries // LEGEND_ROWS))
    pdf, metadata = io.BytesIO(), {"Creator": CREATOR, "CreationDate": None}
    figure.savefig(pdf, format="pdf", bbox_inches="tight", metadata=metadata)
    return pdf.getvalue()


def _line_options(number: int, result: Result) -> dict[str, Any]:
    """Return the colour, dashes and label of a method's line."""
    colour, dashes = line_style(number)
    return {"color": colour, "linestyle": dashes, "label": printable(result.method)}


def line_style(number: int) -> tuple[str, str]:
    """Return the colour and the dashes of the method at this index."""
    return matplotlib.colors.to_hex(COLOURS[number % 10]), DASHES[number // 10 % 3]


def cmc(results: Sequence[Result], people: int) -> Figure:
    """Plot the share of probes whose person is within each rank, with a line for each method."""
    figure, axes = _new_chart("rank", "true person within that rank")
    ranks = min(RANKS, max(people, 2))
    for number, result in enumerate(results):
        axes.plot(
            range(1, ranks + 1), result.cmc(ranks), marker=".", **_line_options(number, result)
        )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PERCENT)
    axes.set_ylim(max(-0.01, min(axes.get_ylim()[0], 0.95)), 1.003)
    return figure


def tradeoff(results: Sequence[Result], fpir: float) -> Figure:
    """Plot FNIR against FPIR at every threshold. A dot marks the threshold in use."""
    figure, axes = _new_chart("strangers named (FPIR)", "enrolled people missed (FNIR)")
    floor = min(fpir, 1 / len(results[0].strangers)) / 2  # a log axis has no zero
    for number, result in enumerate(results):
        line, (false_names, missed, _) = _line_options(number, result), result.tradeoff()
        axes.step(np.maximum(false_names, floor), missed, where="post", **line)
        record = result.record()
        x = max(floor, record["strangers_named"] / record["strangers"])
        y = 1 - record["named_right"] / record["total"]
        axes.plot(x, y, "o", color=line["color"], clip_on=False)
    axes.axvline(fpir, color=INK, linewidth=0.8, linestyle=":", label="stated rate")
    axes.set(xscale="log", xlim=(floor, 1))
    axes.set_yscale("symlog", linthresh=0.01)
    axes.set_ylim(-0.0005, 1.05)
    axes.xaxis.set_major_formatter(PERCENT)
    axes.yaxis.set_major_formatter(PERCENT)
    return figure


def histogram(result: Result) -> Figure:
    """Plot the distributions of the best scores of enrolled people and of strangers."""
    figure, axes = _new_chart("best score", "probes", 3.6, 2.2)
    known, strangers = (
        [o.score for o in side if o.best] for side in (result.known, result.strangers)
    )
    edges = np.histogram_bin_edges(known + strangers, 40)
    for scores, colour, label in ((strangers, AMBER, "strangers"), (known, GREEN, "enrolled")):
        if scores:
            counts = np.histogram(scores, edges)[0]
            axes.stairs(counts, edges, fill=True, color=colour, alpha=0.6, label=label)
    if np.isfinite(threshold := np.median([outcome.threshold for outcome in result.outcomes])):
        axes.axvline(float(threshold), color=INK, linestyle="--", linewidth=1.2, label="threshold")
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    return figure


def sweeps(results: Sequence[Result], closed: bool) -> Iterator[tuple[str, str, dict[str, Figure]]]:
    """Yield each set of probes and kind of degradation, with charts of accuracy by amount."""
    series: dict[tuple[str, str], dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        if result.degradation:
            series[result.probes, result.degradation.kind][result.method].append(result)
    counts = list(SWEPT_COUNTS)[: 1 if closed else None]
    for (probes, kind), by_method in series.items():
        lines = list(by_method.values())
        yield probes, kind, {count: _sweep_chart(kind, lines, count) for count in counts}


def _sweep_chart(kind: str, by_method: Sequence[Sequence[Result]], count: str) -> Figure:
    """Plot the rate of `count`, such as "rank1", against the amount of a degradation."""
    figure, axes = _new_chart(kind, SWEPT_COUNTS[count])
    for number, results in enumerate(by_method):
        amounts = [str(result.degradation).partition(":")[2] for result in results]
        records = [result.record() for result in results]
        shares = [record[count] / max(record["total"], 1) for record in records]
        axes.plot(amounts, shares, marker="o", **_line_options(number, results[0]))
    axes.set_ylim(-0.02, 1.02)
    axes.yaxis.set_major_formatter(PERCENT)
    return figure


def write_figures(evaluation: Evaluation, path: str) -> int:
    """Write each chart as a PDF in the folder `path`, and return how many there are.

    A figure from an earlier run is replaced. Any other file is left alone.
    """
    folder, written = Folder(path), set[str]()
    for title, figure in _titled_figures(evaluation):
        stem = re.sub(r"[^\w+=]+", "-", title)[:60].strip("-")  # LaTeX trips over dots and spaces
        while stem in written:
            stem += "+"
        written.add(stem)
        earlier = Path(path, f"{stem}.pdf")
        if earlier.is_file() and f"/Creator ({CREATOR})".encode() in earlier.read_bytes():
            earlier.unlink()
        folder.add(Path(stem), ".pdf", as_pdf(figure))
    return len(written)


def _titled_figures(evaluation: Evaluation) -> Iterator[tuple[str, Figure]]:
    """Yield the charts that the evaluation needs, each with a title for its file."""
    groups = group_by_probes(evaluation.results)
    for name, group in zip(column_names(groups), groups, strict=True):
        if group[0].known:
            yield f"cmc {name}", cmc(group, evaluation.people)
        if group[0].known and group[0].strangers:
            yield f"tradeoff {name}", tradeoff(group, evaluation.fpir)
        if not evaluation.closed:  # A closed experiment has no threshold to compare scores with.
            yield from ((f"scores {name} {result.method}", histogram(result)) for result in group)
    for probes, kind, charts in sweeps(evaluation.results, evaluation.closed):
        for count, figure in charts.items():
            yield f"sweep {Path(probes).name} {kind} {count}", figure
