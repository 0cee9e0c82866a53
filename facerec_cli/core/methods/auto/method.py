"""Who is consulted about a face, and about whom."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...arrays import Array, Arrays, Size
from ...scoring.fusion import NETWORK, Evidence, Jury, Verdict, juries, jury_name
from ...vision.alignment import Frame
from ...vision.embedder import embed
from ...vision.sample import Face
from ..features.embedding import strays
from ..features.pixels import grey_views
from . import components as experts
from . import nuisance
from .components import PORTRAIT, RANK, Panel

WHOLE_PANEL = 1_000  # up to this many people, the regressions score them all
SHORTLIST = 24
BACKGROUND = 64  # people who stand for the rest of a larger gallery
KEPT_PANELS = 6


class Template(NamedTuple):
    """One person, fitted."""

    summary: Arrays  # small, and held in memory for everyone
    detail: Arrays  # the regressions' arrays, read when needed


@dataclass(frozen=True)
class Auto:
    uses_network: bool
    name = spec = "auto"

    def regresses(self, frame: Frame) -> bool:
        """On ordinary photos, the regressions have nothing to add to the network."""
        return frame.crops or not self.uses_network

    def template(self, album: Sequence[Face], frame: Frame) -> Template:
        if self.uses_network:
            embeddings = np.array([embed(face, frame) for face in album])
            album = [
                face for face, stray in zip(album, strays(embeddings), strict=True) if not stray
            ]
        centre, quality = self.gist(album, frame)
        summary = {"centre": centre, "quality": quality, "photos": np.array(min(len(album), RANK))}
        if not self.regresses(frame):
            return Template(summary, {})
        return Template(summary, experts.fit_person(grey_views(album, frame, PORTRAIT)))

    def gist(self, faces: Sequence[Face], frame: Frame) -> tuple[Array, Array]:
        """One unit vector for some faces of one person, and its quality."""
        if self.uses_network:
            return nuisance.gist_of(np.array([embed(face, frame) for face in faces]))
        return experts.gist_of(grey_views(faces, frame, PORTRAIT))


def summarise(summaries: Iterable[Arrays]) -> Arrays:
    """Everyone's summaries, with people along the first axis."""
    columns = defaultdict(list)
    for summary in summaries:
        for name, array in summary.items():
            columns[name].append(array)
    return {name: np.array(arrays) for name, arrays in columns.items()}


@dataclass
class FittedAuto:
    auto: Auto
    frame: Frame
    summaries: Arrays
    detail: Callable[[int], Arrays]  # by the person's place in the gallery
    _panels: dict[Size | None, Panel] = field(default_factory=dict)

    def threshold(self, fpir: float) -> float:
        people = len(self.summaries["photos"])
        return max(self._jury(tiny).tail.threshold(fpir, people) for tiny in (False, True))

    def score(self, faces: Sequence[Face]) -> Array:
        return np.array([self.verdict(face).scores[0] for face in faces])

    def verdict(self, face: Face) -> Verdict:
        gist, quality = self.auto.gist([face], self.frame)
        cosines = (self.summaries["centre"] @ gist)[None]
        resolution = np.array([self.frame.resolution(face)])

        def evidence(scores: Arrays, people: Array | slice, crowd: Arrays | None) -> Evidence:
            if self.auto.uses_network:
                scores = {**scores, NETWORK: cosines[:, people]}
                crowd = crowd and {**crowd, NETWORK: cosines}
            photos, theirs = self.summaries["photos"][people], self.summaries["quality"][people]
            return Evidence(scores, resolution, photos, quality[None], theirs, crowd)

        size = experts.coarse_size(face, self.frame)
        jury = self._jury(tiny=size is not None)
        everyone = slice(None)
        if not self.auto.regresses(self.frame):
            return jury.weigh(evidence({}, everyone, None))

        portrait = grey_views([face], self.frame, PORTRAIT)
        standing = experts.consult(self._standing_panel(size), portrait)
        if cosines.size <= WHOLE_PANEL:
            return jury.weigh(evidence(standing, everyone, None))
        shortlist = np.argpartition(-cosines[0], SHORTLIST)[:SHORTLIST]
        close = experts.consult(self._panel(shortlist.tolist(), size), portrait)
        verdict = jury.weigh(evidence(close, shortlist, standing))
        scores = verdict.scores.min() + cosines - cosines[:, shortlist].min()
        scores[:, shortlist] = verdict.scores
        return verdict._replace(scores=scores, favourites=shortlist[verdict.favourites])

    def _jury(self, tiny: bool) -> Jury:
        name = jury_name(self.auto.uses_network, self.auto.regresses(self.frame), tiny)
        return juries()[name]

    def _standing_panel(self, size: Size | None) -> Panel:
        if (panel := self._panels.get(size)) is None:
            count = len(self.summaries["photos"])
            people = range(0, count, 1 if count <= WHOLE_PANEL else count // BACKGROUND)
            panel = self._panel(people, size)
            self._panels = {**dict(list(self._panels.items())[1 - KEPT_PANELS :]), size: panel}
        return panel

    def _panel(self, people: Iterable[int], size: Size | None) -> Panel:
        fitted = map(self.detail, people)
        return experts.panel_of([experts.coarsened(p, size) if size else p for p in fitted])
