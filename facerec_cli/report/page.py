"""Write the report of an evaluation: one HTML page that needs no other file."""

import base64
from dataclasses import replace
from typing import NamedTuple

from markupsafe import Markup
from matplotlib.figure import Figure

from .. import __version__
from ..core.errors import UnreadableError
from ..core.evaluation.degradations import Degradation
from ..core.evaluation.experiment import Evaluation
from ..core.evaluation.probing import degrade
from ..core.evaluation.results import Outcome, Result
from ..core.inputs.images import Picture, Source
from ..core.parallel.threads import Workers
from . import plots
from .pictures import encoded, image_of
from .tables import comparison_table, group_by_probes, heading, percent
from .text import render_template

MOST_HISTOGRAMS = 60
MOST_MISTAKES, MOST_MISTAKES_EACH = 240, 24  # that are pictured: in all, and for one result
THUMBNAIL_HEIGHT = 96


def render(evaluation: Evaluation, workers: Workers, show_faces: bool) -> str:
    """Return the report. Without `show_faces`, it holds no picture, name or path."""
    if not (show_faces or evaluation.protocol):
        evaluation = _with_numbered_sets(evaluation)
    results = evaluation.results
    pictures = picture_mistakes(evaluation, workers) if show_faces else [[]] * len(results)
    mistakes = dict(zip(map(id, results), pictures, strict=True))

    sections = []
    for number, group in enumerate(group_by_probes(results)):
        first = group[0]
        has_histograms = not evaluation.closed and number * len(group) < MOST_HISTOGRAMS
        sections.append(
            {
                "title": heading(first, first.probes),
                "records": [result.record() for result in group],
                "cmc": first.known and _svg(plots.cmc(group, evaluation.people)),
                "tradeoff": first.known
                and first.strangers
                and _svg(plots.tradeoff(group, evaluation.fpir)),
                "histograms": [
                    (result.method, _svg(plots.histogram(result)))
                    for result in group
                    if has_histograms
                ],
                "mistakes": [
                    (result.method, len(result.mistakes), shown)
                    for result in group
                    if (shown := mistakes[id(result)])
                ],
            }
        )

    return render_template(
        "page.html",
        version=__version__,
        evaluation=evaluation,
        show_faces=show_faces,
        overview=comparison_table(evaluation) if len(sections) > 1 else None,
        sections=sections,
        sweeps=[
            (f"{probes}: accuracy against {kind}", map(_svg, charts.values()))
            for probes, kind, charts in plots.sweeps(results, evaluation.closed)
        ],
        percent=percent,
        line_style=plots.line_style,
    )


def _with_numbered_sets(evaluation: Evaluation) -> Evaluation:
    """Replace the names of the sets of probes, which may be private paths, with numbers."""
    names = list(dict.fromkeys(result.probes for result in evaluation.results))
    results = [
        replace(result, probes=f"Probe set {names.index(result.probes) + 1}")
        for result in evaluation.results
    ]
    return replace(evaluation, results=results)


def _svg(figure: Figure) -> Markup:
    return Markup(plots.as_svg(figure))


class Mistake(NamedTuple):
    """A wrong answer, with pictures of the probe, the person chosen and the true person."""

    outcome: Outcome
    probe: str | None  # each picture is a data URL, or None if there is none to show
    chosen: str | None
    true: str | None


def picture_mistakes(evaluation: Evaluation, workers: Workers) -> list[list[Mistake]]:
    """Return the worst mistakes of each result, with their pictures."""
    results, searcher = evaluation.results, evaluation.searcher
    assert searcher
    alignment = searcher.extractor.alignment
    portraits = {(s.name, p.person): p.path for s in evaluation.splits for p in reversed(s.gallery)}

    def thumbnail(key: tuple[str | None, Degradation | None]) -> str | None:
        path, degradation = key
        try:
            original = Picture(Source(path or "").read())
            (picture,) = degrade(original, [degradation], searcher, evaluation.seed)
            faces = searcher.extractor.choose(searcher.extractor.detect(picture))
            pixels = (
                alignment.view(faces[0], alignment.size_at(THUMBNAIL_HEIGHT))
                if faces
                else picture.view(THUMBNAIL_HEIGHT / max(picture.size))
            )
        except UnreadableError:
            return None
        return (
            "data:image/jpeg;base64,"
            + base64.b64encode(encoded(image_of(pixels), "JPEG", 80)).decode()
        )

    def images_of(result: Result, outcome: Outcome) -> list[tuple[str | None, Degradation | None]]:
        people = [
            portraits.get((outcome.split, person or "")) for person in (outcome.best, outcome.truth)
        ]
        return [(outcome.image, result.degradation), *((path, None) for path in people)]

    each = min(MOST_MISTAKES_EACH, max(1, MOST_MISTAKES // len(results)))
    shown = [[(o, images_of(result, o)) for o in result.mistakes[:each]] for result in results]
    wanted = list({key: None for row in shown for _, trio in row for key in trio})
    drawn = dict(zip(wanted, workers.map(thumbnail, wanted), strict=True))
    return [[Mistake(outcome, *map(drawn.get, trio)) for outcome, trio in row] for row in shown]
