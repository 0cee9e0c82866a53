"""Give the vector of each face, for use in other programs, and search by such a vector."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from ..arrays import Array
from ..errors import FacerecError
from ..gallery.networks import open_network
from ..inputs.folders import expand
from ..inputs.images import Box
from ..inputs.sources import ImageLike, Path, Source, as_iterable
from ..linalg import unit
from ..parallel.threads import Workers
from ..scoring.decision import ERROR, NO_FACE, Record
from ..vision import weights
from ..vision.extractor import FaceExtractor, extract_photo
from ..vision.profile import Profile
from ..vision.sample import FaceSample, embeddings_of
lazy from .searcher import Searcher

OK = "ok"
LENGTHS = (0.6, 0.8, 1.0)  # of a poor, a fair and a good face's embedding, as shares of the usual


@dataclass
class Embedding:
    """One face and its unit vector, or an input with none. The other fields are `Record`'s."""

    image: str
    status: str  # ok, no_face or error
    face: int | None = None
    faces: int = 0
    box: Box | None = None
    size: tuple[int, int] | None = None
    landmarks: list[list[float]] | None = None
    page: int | None = None
    error: str | None = None
    embedding: Array | None = None


def embed(
    photos: ImageLike | Iterable[ImageLike],
    *,
    main_only: bool = False,
    network: Path | None = None,
    network_input: str | None = None,
    detector: str = "auto",
    workers: Workers | None = None,
    notify: Callable[[str], None] = lambda message: None,
) -> list[Embedding]:
    """Return an `Embedding` for each face in `photos`, with each photo's main face first.

    Photos are folders, paths, bytes, PIL images or RGB arrays. The dot product of two vectors is
    the similarity that searches use. The other parameters follow the options of `facerec embed`.
    """
    extractor = embedding_extractor(network, network_input, detector, main_only, notify)
    return list(embeddings(photos, extractor, workers or Workers()))


def embedding_extractor(
    network: Path | None,
    network_input: str | None,
    detector: str,
    main_only: bool,
    notify: Callable[[str], None] = lambda message: None,
) -> FaceExtractor:
    """Build a face extractor for a task that has no gallery."""
    weights.require("finding and embedding faces")
    embedder = open_network(network, network_input)
    if not embedder.convention_settled:
        notify(
            f"taking the network's input to be {embedder.convention}, as judged on grey faces; "
            "`network_input` sets it, and `facerec calibrate` finds it on yours"
        )
    embedder.warm_up()
    return replace(FaceExtractor.named(detector, embedder), main_only=main_only)


def embeddings(
    photos: ImageLike | Iterable[ImageLike | Source], extractor: FaceExtractor, workers: Workers
) -> Iterator[Embedding]:
    """Yield what `embed` returns, without holding it all in memory."""
    sources = map(workers.sendable, expand(as_iterable(photos)))
    return chain.from_iterable(workers.spread(partial(_embed_one, extractor), sources))


def _embed_one(extractor: FaceExtractor, source: Source) -> list[Embedding]:
    """Return a record for each face in one photo, or a single one for an error or no face."""
    assert extractor.profile
    _, pages, error = extract_photo(source, extractor)
    if error:
        return [Embedding(source.path, ERROR, error=str(error))]
    found = [(n, page, face) for n, page in enumerate(pages, 1) for face in page.faces]
    return [
        Embedding(
            source.path,
            OK,
            face=number,
            faces=len(found),
            box=face.box,
            size=page.size[::-1],
            landmarks=_rounded(face.image_landmarks),
            page=page_number if len(pages) > 1 else None,
            embedding=extractor.profile.vectors(embeddings_of([face]))[0].astype("float32"),
        )
        for number, (page_number, page, face) in enumerate(found, 1)
    ] or [Embedding(source.path, NO_FACE, size=pages[0].size[::-1])]


def _rounded(points: Array | None) -> list[list[float]] | None:
    return None if points is None else points.astype(float).round(1).tolist()


def identify_vector(vector: Array, searcher: Searcher) -> Record:
    """Identify a face from the vector that `embed` gave for it. The record has no box.

    A unit vector no longer tells the quality of its face, on which the scores depend. It is
    therefore scored at each quality, and each person gets their lowest score.
    """
    embedder = searcher.extractor.embedder
    if not embedder or searcher.fitted.reads_pixels:
        raise FacerecError(
            f"the method {searcher.method} needs the pixels of a face with this model, not a "
            "vector; pass the image, or search with the `method` sface"
        )
    if not embedder.calibrated:
        raise FacerecError(
            "this model's vectors are fitted to its gallery, so they differ from those of `embed`; "
            "pass the image, or give both the `network` profile that `facerec calibrate` writes"
        )
    profile = embedder.profile
    if vector.shape != profile.average.shape or not 0 < np.linalg.norm(vector) < math.inf:
        raise FacerecError(
            f"a vector for this model is {len(profile.average)} finite numbers, not all zero; "
            "make it with `embed` and the model's network"
        )
    embedding = profile.usual_length * _undo_whitening(vector.astype(float), profile)
    faces = [
        FaceSample.of(np.zeros((1, 1), np.uint8), None, (0, 0, 0, 0), embedding=share * embedding)
        for share in LENGTHS
    ]
    record = searcher.record("<vector>", faces[0], searcher.fitted.score(faces).min(axis=0))
    record.box, record.face, record.faces = None, 1, 1
    return record


def _undo_whitening(vector: Array, profile: Profile) -> Array:
    """Return the unit embedding that `Profile.vectors` turns into this vector."""
    whitening, average = profile.whitening, profile.average
    direction = unit(np.linalg.solve(whitening.T, vector) if whitening.size else vector)
    # The embedding is where the ray from the average along this direction meets the unit sphere.
    along = average @ direction
    return average + (math.sqrt(along**2 + 1 - average @ average) - along) * direction
