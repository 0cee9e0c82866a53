"""The report's charts, as SVG."""

import io
from collections.abc import Callable, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ..core.evaluation.results import Result
from .drawing import AMBER, GREEN, INK

RANKS = 20
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "facerec",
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


def _chart(
    draw: Callable[[Axes], None], x: str, y: str, size: tuple[float, float] = (5.2, 3.5)
) -> str:
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(size)
        axes = figure.add_axes(
            (0.8 / size[0], 0.55 / size[1], 1 - 1.0 / size[0], 1 - 0.8 / size[1])
        )
        axes.set(xlabel=x, ylabel=y)
        draw(axes)
        svg = io.StringIO()
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return svg.getvalue()[svg.getvalue().index("<svg") :]


def line_style(number: int) -> tuple[str, str]:
    return matplotlib.colors.to_hex(COLOURS[number % 10]), DASHES[number // 10 % 3]


def cmc(results: Sequence[Result], people: int) -> str:
    def draw(axes: Axes) -> None:
        ranks = min(RANKS, max(people, 2))
        for number, result in enumerate(results):
            colour, dashes = line_style(number)
            axes.plot(
                range(1, ranks + 1), result.cmc(ranks), color=colour, linestyle=dashes, marker="."
            )
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(PERCENT)
        axes.set_ylim(max(-0.01, min(axes.get_ylim()[0], 0.95)), 1.003)

    return _chart(draw, "rank", "true person within that rank")


def tradeoff(results: Sequence[Result], fpir: float) -> str:
    def draw(axes: Axes) -> None:
        floor = min(fpir, 1 / len(results[0].strangers)) / 2  # a log axis has no zero
        for number, result in enumerate(results):
            colour, dashes = line_style(number)
            false, missed, _ = result.tradeoff()
            axes.step(
                np.maximum(false, floor), missed, where="post", color=colour, linestyle=dashes
            )
            record = result.record()
            at = (
                record["strangers_named"] / record["strangers"],
                1 - record["named_right"] / record["total"],
            )
            axes.plot(max(at[0], floor), at[1], "o", color=colour, clip_on=False)
        axes.axvline(fpir, color=INK, linewidth=0.8, linestyle=":")
        axes.set(xscale="log", xlim=(floor, 1))
        axes.set_yscale("symlog", linthresh=0.01)
        axes.set_ylim(-0.0005, 1.05)
        axes.xaxis.set_major_formatter(PERCENT)
        axes.yaxis.set_major_formatter(PERCENT)

    return _chart(draw, "strangers named (FPIR)", "enrolled people missed (FNIR)")


def histogram(result: Result) -> str:
    def draw(axes: Axes) -> None:
        known, strangers = (
            [o.score for o in side if o.best] for side in (result.known, result.strangers)
        )
        edges = np.histogram_bin_edges(known + strangers, 40)
        for scores, colour in ((strangers, AMBER), (known, GREEN)):
            if scores:
                axes.stairs(
                    np.histogram(scores, edges)[0], edges, fill=True, color=colour, alpha=0.6
                )
        if np.isfinite(threshold := np.median([outcome.threshold for outcome in result.outcomes])):
            axes.axvline(float(threshold), color=INK, linestyle="--", linewidth=1.2)
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))

    return _chart(draw, "best score", "probes", (3.6, 2.2))


def sweep(kind: str, by_method: Sequence[Sequence[Result]], count: str, label: str) -> str:
    def draw(axes: Axes) -> None:
        for number, results in enumerate(by_method):
            colour, dashes = line_style(number)
            amounts = [str(result.degradation).partition(":")[2] for result in results]
            records = [result.record() for result in results]
            shares = [record[count] / max(record["total"], 1) for record in records]
            axes.plot(amounts, shares, color=colour, linestyle=dashes, marker="o")
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter(PERCENT)

    return _chart(draw, kind, label)
