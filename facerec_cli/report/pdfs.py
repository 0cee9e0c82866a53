"""An evaluation's charts as PDF files, to go into a paper."""

import re
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from ..core.evaluation.experiment import Evaluation
from . import plots
from .files import Folder
from .tables import by_probes, column_names


def write_figures(evaluation: Evaluation, path: str) -> int:
    """Returns how many. An earlier run's figure is replaced, and any other file is left alone."""
    folder, written = Folder(path), set[str]()
    for title, figure in _figures(evaluation):
        stem = re.sub(r"[^\w+=]+", "-", title)[:60].strip("-")  # LaTeX trips over dots and spaces
        while stem in written:
            stem += "+"
        written.add(stem)
        earlier = Path(path, f"{stem}.pdf")
        if earlier.is_file() and f"/Creator ({plots.CREATOR})".encode() in earlier.read_bytes():
            earlier.unlink()
        folder.add(Path(stem), ".pdf", plots.as_pdf(figure))
    return len(written)


def _figures(evaluation: Evaluation) -> Iterator[tuple[str, Figure]]:
    groups = by_probes(evaluation.results)
    for name, group in zip(column_names(groups), groups, strict=True):
        if group[0].known:
            yield f"cmc {name}", plots.cmc(group, evaluation.people)
        if group[0].known and group[0].strangers:
            yield f"tradeoff {name}", plots.tradeoff(group, evaluation.fpir)
        for result in group:
            yield f"scores {name} {result.method}", plots.histogram(result)
    for probes, kind, charts in plots.sweeps(evaluation.results, evaluation.closed):
        for count, figure in charts.items():
            yield f"sweep {Path(probes).name} {kind} {count}", figure
