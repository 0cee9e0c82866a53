"""Who is consulted about a face, and about whom."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...arrays import Array, Arrays, Size
from ...scoring.fusion import (
    NETWORK,
    ComponentScores,
    FusedScores,
    ScoreFusion,
    fusion_name,
    fusions,
)
from ...vision.alignment import Alignment
from ...vision.embedder import embed
from ...vision.sample import FaceSample
from ..features.embedding import outliers
from ..features.pixels import grey_views
from . import components, nuisance
from .components import PORTRAIT, RANK, Templates

MOST_SCORED_IN_FULL = 1_000  # up to this many people, the regressions score them all
SHORTLIST = 24
BACKGROUND = 64  # people who stand for the rest of a larger gallery
KEPT_RESOLUTIONS = 6


class Template(NamedTuple):
    """One person, fitted."""

    summary: Arrays  # small, and held in memory for everyone
    detail: Arrays  # the regressions' arrays, read when needed


@dataclass(frozen=True)
class Auto:
    uses_network: bool
    name = spec = "auto"

    def regresses(self, alignment: Alignment) -> bool:
        """On ordinary photos, the regressions have nothing to add to the network."""
        return alignment.crops or not self.uses_network

    def template(self, album: Sequence[FaceSample], alignment: Alignment) -> Template:
        if self.uses_network:
            embeddings = np.array([embed(face, alignment) for face in album])
            album = [
                face
                for face, outlier in zip(album, outliers(embeddings), strict=True)
                if not outlier
            ]
        centre, quality = self.mean_embedding(album, alignment)
        summary = {"centre": centre, "quality": quality, "photos": np.array(min(len(album), RANK))}
        if not self.regresses(alignment):
            return Template(summary, {})
        return Template(summary, components.fit_person(grey_views(album, alignment, PORTRAIT)))

    def mean_embedding(
        self, faces: Sequence[FaceSample], alignment: Alignment
    ) -> tuple[Array, Array]:
        """One unit vector for some faces of one person, and its quality."""
        if self.uses_network:
            return nuisance.mean_embedding_of(np.array([embed(face, alignment) for face in faces]))
        return components.mean_embedding_of(grey_views(faces, alignment, PORTRAIT))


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
    alignment: Alignment
    summaries: Arrays
    detail: Callable[[int], Arrays]  # by the person's place in the gallery
    _stacked: dict[Size | None, Templates] = field(default_factory=dict)

    def threshold(self, fpir: float) -> float:
        people = len(self.summaries["photos"])
        return max(self._fusion(tiny).tail.threshold(fpir, people) for tiny in (False, True))

    def score(self, faces: Sequence[FaceSample]) -> Array:
        return np.array([self.fused_scores(face).scores[0] for face in faces])

    def fused_scores(self, face: FaceSample) -> FusedScores:
        mean_embedding, quality = self.auto.mean_embedding([face], self.alignment)
        cosines = (self.summaries["centre"] @ mean_embedding)[None]
        resolution = np.array([self.alignment.resolution(face)])

        def evidence(
            scores: Arrays, people: Array | slice, crowd: Arrays | None
        ) -> ComponentScores:
            if self.auto.uses_network:
                scores = {**scores, NETWORK: cosines[:, people]}
                crowd = crowd and {**crowd, NETWORK: cosines}
            photos, theirs = self.summaries["photos"][people], self.summaries["quality"][people]
            return ComponentScores(scores, resolution, photos, quality[None], theirs, crowd)

        size = components.coarse_size(face, self.alignment)
        fusion = self._fusion(tiny=size is not None)
        everyone = slice(None)
        if not self.auto.regresses(self.alignment):
            return fusion.weigh(evidence({}, everyone, None))

        portrait = grey_views([face], self.alignment, PORTRAIT)
        cohort_scores = components.score_components(self._cohort_templates(size), portrait)
        if cosines.size <= MOST_SCORED_IN_FULL:
            return fusion.weigh(evidence(cohort_scores, everyone, None))
        shortlist = np.argpartition(-cosines[0], SHORTLIST)[:SHORTLIST]
        close = components.score_components(self._templates(shortlist.tolist(), size), portrait)
        fused_scores = fusion.weigh(evidence(close, shortlist, cohort_scores))
        scores = fused_scores.scores.min() + cosines - cosines[:, shortlist].min()
        scores[:, shortlist] = fused_scores.scores
        return fused_scores._replace(scores=scores, best_people=shortlist[fused_scores.best_people])

    def _fusion(self, tiny: bool) -> ScoreFusion:
        name = fusion_name(self.auto.uses_network, self.auto.regresses(self.alignment), tiny)
        return fusions()[name]

    def _cohort_templates(self, size: Size | None) -> Templates:
        if (templates := self._stacked.get(size)) is None:
            count = len(self.summaries["photos"])
            people = range(0, count, 1 if count <= MOST_SCORED_IN_FULL else count // BACKGROUND)
            templates = self._templates(people, size)
            self._stacked = {
                **dict(list(self._stacked.items())[1 - KEPT_RESOLUTIONS :]),
                size: templates,
            }
        return templates

    def _templates(self, people: Iterable[int], size: Size | None) -> Templates:
        fitted = map(self.detail, people)
        return components.stack_templates(
            [components.coarsened(p, size) if size else p for p in fitted]
        )
