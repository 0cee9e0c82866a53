"""The report's mistakes: each probe beside the person chosen and the true one."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

from ..core.errors import UnreadableError
from ..core.evaluation.degradations import Degradation
from ..core.evaluation.experiment import Evaluation
from ..core.evaluation.probing import degraded
from ..core.evaluation.results import Outcome, Result
from ..core.inputs.images import Picture, Source
from ..core.parallel.threads import Workers
from .drawing import encoded, image_of

MOST_IN_ALL, MOST_EACH = 240, 24
HEIGHT = 96


class Mistake(NamedTuple):
    outcome: Outcome
    probe: str | None  # each picture as a data URL
    chosen: str | None
    true: str | None


def illustrate(
    evaluation: Evaluation, results: Sequence[Result], workers: Workers
) -> list[list[Mistake]]:
    """The worst mistakes of each result."""
    searcher = evaluation.searcher
    assert searcher
    alignment = searcher.extractor.alignment
    portraits = {(s.name, p.person): p.path for s in evaluation.splits for p in reversed(s.gallery)}

    def thumbnail(key: tuple[str | None, Degradation | None]) -> str | None:
        path, degradation = key
        try:
            original = Picture(Source(path or "").read())
            (picture,) = degraded(original, [degradation], searcher, evaluation.seed)
            faces = searcher.extractor.choose(searcher.extractor.detect(picture))
            pixels = (
                alignment.view(faces[0], alignment.size_at(HEIGHT))
                if faces
                else picture.view(HEIGHT / max(picture.size))
            )
        except UnreadableError:
            return None
        return (
            "data:image/jpeg;base64,"
            + base64.b64encode(encoded(image_of(pixels), "JPEG", 80)).decode()
        )

    def keys(result: Result, outcome: Outcome) -> list[tuple[str | None, Degradation | None]]:
        people = [
            portraits.get((outcome.split, person or "")) for person in (outcome.best, outcome.truth)
        ]
        return [(outcome.image, result.degradation), *((path, None) for path in people)]

    each = min(MOST_EACH, max(1, MOST_IN_ALL // len(results)))
    shown = [[(o, keys(result, o)) for o in result.mistakes[:each]] for result in results]
    wanted = list({key: None for row in shown for _, trio in row for key in trio})
    drawn = dict(zip(wanted, workers.map(thumbnail, wanted), strict=True))
    return [[Mistake(outcome, *map(drawn.get, trio)) for outcome, trio in row] for row in shown]
