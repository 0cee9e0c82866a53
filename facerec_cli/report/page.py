"""Write the report of an evaluation: one HTML page that needs no other file."""

import base64
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from .. import __version__
from ..core.errors import UnreadableError
from ..core.evaluation.degradations import Degradation
from ..core.evaluation.experiment import Evaluation, degrade
from ..core.evaluation.results import Outcome, Result
from ..core.inputs.images import Picture
from ..core.inputs.sources import Source
from ..core.parallel.threads import Workers
from . import plots, tables
from .pictures import encode, image_of
from .text import render_template

MOST_HISTOGRAMS = 60
MOST_MISTAKES, MOST_MISTAKES_EACH = 240, 24  # pictured in all, and for one result
THUMBNAIL_HEIGHT = 96

type _Image = tuple[str | None, Degradation | None]  # a path, and the damage done to its image


def render(evaluation: Evaluation, workers: Workers, show_faces: bool) -> str:
    """Return the report as HTML. Without `show_faces`, it holds no picture, name or path."""
    if not (show_faces or evaluation.protocol):
        evaluation = _with_numbered_sets(evaluation)
    return render_template(
        "page.html",
        version=__version__,
        evaluation=evaluation,
        groups=tables.group_by_probes(evaluation.results),
        show_faces=show_faces,
        mistakes_of=_draw_mistakes(evaluation, workers) if show_faces else lambda result: [],
        most_histograms=MOST_HISTOGRAMS,
        plots=plots,
        tables=tables,
    )


def _with_numbered_sets(evaluation: Evaluation) -> Evaluation:
    """Replace the names of the sets of probes, which may be private paths, with numbers."""
    names = list(dict.fromkeys(result.probes for result in evaluation.results))
    results = [
        replace(result, probes=f"Probe set {names.index(result.probes) + 1}")
        for result in evaluation.results
    ]
    return replace(evaluation, results=results)


def _draw_mistakes(evaluation: Evaluation, workers: Workers) -> Callable[[Result], list[Any]]:
    """Draw the worst mistakes, and return a function that lists those of one result.

    Each is an outcome, with the probe, the person chosen and the true person as data URLs or None.
    """
    results, searcher = evaluation.results, evaluation.searcher
    assert searcher
    alignment = searcher.extractor.alignment
    portraits = {(s.name, p.person): p.path for s in evaluation.splits for p in reversed(s.gallery)}

    def thumbnail(image: _Image) -> str | None:
        """Return an image's degraded, aligned main face as a data URL, or None if unreadable."""
        path, degradation = image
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
        jpeg = encode(image_of(pixels), "JPEG", 80)
        return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"

    def worst(result: Result) -> Iterator[tuple[Outcome, list[_Image]]]:
        """Yield the worst mistakes, each with images of the probe, chosen and true person."""
        for outcome in result.mistakes[:most]:
            people = outcome.best, outcome.truth
            enrolled = [(portraits.get((outcome.split, name or "")), None) for name in people]
            yield outcome, [(outcome.image, result.degradation), *enrolled]

    most = min(MOST_MISTAKES_EACH, max(1, MOST_MISTAKES // len(results)))
    wanted = list({image for result in results for _, images in worst(result) for image in images})
    drawn = dict(zip(wanted, workers.map(thumbnail, wanted), strict=True))
    return lambda result: [(outcome, *map(drawn.get, images)) for outcome, images in worst(result)]
