"""Decide whether two images show the same person."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..arrays import Array
from ..errors import FacerecError, UnreadableError
from ..inputs.images import Box, Picture
from ..inputs.sources import ImageLike, Path, Source, as_source
from ..parallel.threads import Workers
from ..scoring.cosines import pair_scores
from ..scoring.decision import ERROR, NO_FACE, USUAL_FMR, rounded
from ..vision.extractor import FaceExtractor
from ..vision.profile import Profile
from ..vision.sample import embeddings_of
from .embed import embedding_extractor

SAME, DIFFERENT = "same", "different"


@dataclass
class Verification:
    """The answer for one pair. It is true only if the `status` is `same`."""

    a: str
    b: str
    status: str  # same, different, no_face or error
    score: float | None = None
    threshold: float | None = None
    box_a: Box | None = None
    box_b: Box | None = None
    error: str | None = None

    def __bool__(self) -> bool:
        return self.status == SAME


class MainFace(NamedTuple):
    """The embedding and box of an image's main face. Both are None if it has none."""

    image: str
    embedding: Array | None = None  # 1 x width
    box: Box | None = None
    error: str | None = None


@dataclass(frozen=True)
class Verifier:
    """Extracts and compares faces in separate steps, so an image in many pairs is read once."""

    extractor: FaceExtractor
    profile: Profile
    threshold: float

    @classmethod
    def of(cls, fmr: float, network: Path | None, detector: str) -> Verifier:
        """Load the network, and set the threshold for the false match rate `fmr`.

        Raises if the network is not calibrated.
        """
        if not 0 < fmr < 1:
            raise FacerecError(f"give `fmr` a share between 0 and 1, such as 0.001, not {fmr}")
        extractor = embedding_extractor(network, None, detector, main_only=True)
        if not (extractor.embedder and extractor.embedder.calibrated):
            raise FacerecError(
                f"{network}: a pair is too little to learn this network's threshold from; give "
                "`network` a profile that `facerec calibrate` has made for it"
            )
        # With only two faces to embed, even a clear one is worth its second view.
        profile = replace(extractor.embedder.profile, doubtful_length=math.inf)
        extractor = replace(extractor, embedder=replace(extractor.embedder, profile=profile))
        return cls(extractor, profile, rounded(-math.log(fmr)))

    def main_face(self, source: Source) -> MainFace:
        """Read an image and embed its most prominent face."""
        try:
            faces = self.extractor.extract(Picture(source.read()))
        except UnreadableError as error:
            return MainFace(source.path, error=str(error))
        if not faces:
            return MainFace(source.path)
        return MainFace(source.path, embeddings_of(faces[:1]), faces[0].box)

    def compare(self, a: MainFace, b: MainFace) -> Verification:
        """Score two faces against each other, or report why that is not possible."""
        answer = Verification(a.image, b.image, NO_FACE, box_a=a.box, box_b=b.box)
        if errors := [f"{each.image}: {each.error}" for each in (a, b) if each.error]:
            answer.status, answer.error = ERROR, "; ".join(dict.fromkeys(errors))
        elif a.embedding is not None and b.embedding is not None:
            answer.score = rounded(pair_scores(a.embedding, b.embedding, self.profile).item())
            answer.threshold = self.threshold
            answer.status = SAME if answer.score >= self.threshold else DIFFERENT
        return answer


def verify(
    a: ImageLike | Source,
    b: ImageLike | Source,
    *,
    fmr: float = USUAL_FMR,
    network: Path | None = None,
    detector: str = "auto",
    workers: Workers | None = None,
) -> Verification:
    """Compare the main faces of two paths, bytes, PIL images or RGB arrays.

    At most the share `fmr` of pairs of different people is called the same. `network` is a profile
    from `calibrate`. Several threads may call it at once.
    """
    verifier, sources = Verifier.of(fmr, network, detector), [as_source(a), as_source(b)]
    return verifier.compare(*(workers or Workers()).map(verifier.main_face, sources))
