"""Sort unlabelled faces into people."""

import os
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import FacerecError, UnreadableError
from ...inputs.folders import expand
from ...inputs.images import Picture, Source
from ...inputs.paths import Paths, several
from ...parallel.threads import Workers
from ...storage.serialisation import Compressed
from ...vision import weights
from ...vision.embedder import sface
from ...vision.extractor import FaceExtractor
from ...vision.sample import LIKELY, embeddings_of
from .clustering import cluster

MOST_FACES = 500_000


@dataclass
class Grouping:
    sizes: list[int] = field(default_factory=list)  # of the groups, largest first
    no_face: int = 0
    errors: dict[str, str] = field(default_factory=dict)


def group(
    photos: Paths,
    folder: str | os.PathLike[str],
    *,
    main_only: bool = False,
    detector: str = "auto",
    workers: Workers | None = None,
) -> Grouping:
    """Write each face as a crop into FOLDER/person-001/ and so on."""
    target, workers = Path(folder), workers or Workers()
    if target.exists() and (not target.is_dir() or any(target.glob("person-*"))):
        raise FacerecError(f"{target} would be overwritten; name a new folder with -o")
    weights.require("group")
    embedder, result = sface(), Grouping()
    profile = embedder.profile
    extractor = replace(FaceExtractor.named(detector, embedder), main_only=main_only)
    sources = list(
        {os.path.abspath(source.path): source for source in expand(several(photos))}.values()
    )
    if not sources:
        raise FacerecError("no photos were found; name some images, or folders of them")
    target.mkdir(parents=True, exist_ok=True)

    def read(source: Source) -> list[tuple[Array, Array]] | UnreadableError:
        try:
            faces = extractor.extract(Picture(source.read()))
        except UnreadableError as error:
            return error
        clear = [face for face in faces if face.declared_crop or face.confidence >= LIKELY]
        means = (profile.mean_embedding(embeddings_of([face])) for face in clear)
        vectors = [mean * min(1.0, quality[0] / profile.clear_length) for mean, quality in means]
        crops = [Compressed.of(face.pixels, ".jpg").content for face in clear]
        return list(zip(vectors, crops, strict=True))

    with tempfile.TemporaryDirectory(dir=target, prefix=".") as scratch:
        vectors: list[Array] = []
        origins = []
        results = workers.progress(workers.map(read, sources), "Reading photos", len(sources))
        for number, faces in enumerate(results):
            if isinstance(faces, UnreadableError):
                result.errors[sources[number].path] = str(faces)
                continue
            result.no_face += not faces
            for vector, crop in faces:
                Path(scratch, str(len(vectors))).write_bytes(crop.tobytes())
                vectors.append(vector)
                origins.append(number)
            if len(vectors) > MOST_FACES:
                raise FacerecError(f"over the limit of {MOST_FACES:,} faces; group fewer at once")
        groups = (
            cluster(np.array(vectors, np.float32), origins, profile.same_group, workers)
            if vectors
            else []
        )
        for rank, members in enumerate(groups, 1):
            home = target / f"person-{rank:0{max(3, len(str(len(groups))))}}"
            home.mkdir()
            for place, face in enumerate(members, 1):
                stem = Path(sources[origins[face]].path).stem[:50]
                Path(scratch, str(face)).rename(home / f"{place:03}-{stem}.jpg")
    result.sizes = [len(members) for members in groups]
    return result
