"""Open the network that the user names, and find its input convention by trying it on faces."""

import os
import pathlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain

import numpy as np

from ..arrays import Array
from ..errors import FacerecError
from ..inputs.images import Picture
from ..inputs.sources import Path
from ..linalg import TINY, unit
from ..parallel.threads import Workers
from ..scoring.profiling import profile_of_gallery
from ..vision import descriptions, weights
from ..vision.embedder import PER_IMAGE, SCALES, Convention, Embedder, align_face, embed, sface
from ..vision.geometry import TEMPLATE, TEMPLATE_SIZE
from ..vision.network import Network, UnsuitableError


def open_network(network: Path | None, network_input: str | None = None) -> Embedder:
    """Open an ONNX file or a profile from `calibrate`. None or "sface" gives SFace.

    A bare ONNX file gets the convention `network_input`, or else the one that suits the reference
    faces, and a profile that ranks by the plain cosine. A gallery can then improve on both.
    """
    path = descriptions.DEFAULT if network is None else os.fspath(network)
    convention = None if network_input is None else Convention.parse(network_input)
    if path.lower() == descriptions.DEFAULT:
        embedder = sface()
    else:
        version = None
        with suppress(OSError, ValueError):
            status = os.stat(path)
            version = (os.path.abspath(path), status.st_size, status.st_mtime_ns, status.st_ino)
        embedder = _open_file(path, version, convention)
    if convention not in (None, embedder.convention):
        raise FacerecError(
            f"{path} takes its input as {embedder.convention}; `network_input` is for an ONNX file "
            "that `network` names"
        )
    return embedder


@lru_cache(4)  # A program may verify pair after pair. `version` changes when the file does.
def _open_file(path: str, version: object, convention: Convention | None) -> Embedder:
    """Open a profile, or an ONNX file whose input convention is then found by trial."""
    content = weights.read_file(path)
    if content[:100].removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
        return descriptions.from_json(content, path)
    file = weights.OwnFile.of(path, content)
    if file.sha256 == weights.SFACE.sha256:
        return sface()
    network = Network(file)
    faces = reference_faces(network)
    found = best_convention(network, faces[:2] if convention else faces, Workers(), convention)
    profile = profile_of_gallery(
        [embed(network, found, faces[0])], embed_mean_faces(network, found)
    )
    return Embedder(network, found, profile, calibrated=False, convention_settled=bool(convention))


REFERENCE_FACES = pathlib.Path(weights.__file__).with_name("reference_faces.jpg")
MEAN_FACES = pathlib.Path(weights.__file__).with_name("mean_faces.jpg")

type FacesByPerson = Sequence[Sequence[Array]]  # each person's aligned faces


def reference_faces(network: Network) -> list[list[Array]]:
    """Return two aligned grey faces each of 13 people, for when there is no gallery to try.

    They are from the ORL Database of Faces, by AT&T Laboratories Cambridge.
    """
    columns = _split_sheet(REFERENCE_FACES)
    return [
        [align_face(network, face, TEMPLATE) for face in np.vsplit(each, 2)] for each in columns
    ]


def embed_mean_faces(network: Network, convention: Convention) -> Array:
    """Embed the mean faces of four ages of childhood, and of bare and masked faces.

    They are means over the people of FG-NET (Lanitis et al. 2002) and RMFD (Wang et al. 2020).
    """
    faces = [align_face(network, face, TEMPLATE) for face in _split_sheet(MEAN_FACES)]
    return embed(network, convention, faces)


def _split_sheet(path: pathlib.Path) -> list[Array]:
    """Split a sheet of aligned faces into its columns."""
    sheet = Picture(path.read_bytes()).view(1)
    return np.hsplit(sheet, sheet.shape[1] // TEMPLATE_SIZE.width)


def best_convention(
    network: Network, faces: FacesByPerson, workers: Workers, given: Convention | None = None
) -> Convention:
    """Return the input convention under which the network separates these people best.

    Each scale is tried in RGB, and the best of them in BGR too if the faces have any colour. A
    `given` convention is only checked for giving usable embeddings.
    """
    aligned_faces = list(chain.from_iterable(faces))
    people = np.repeat(np.arange(len(faces)), list(map(len, faces)))

    def separation_with(convention: Convention) -> float:
        return separation(embed(network, convention, aligned_faces), people)

    scales = ["0..255"] if network.takes_bytes else [*SCALES, PER_IMAGE]
    tried = [given] if given else [Convention("rgb", scale) for scale in scales]
    separations = list(
        workers.progress(workers.map(separation_with, tried), "Trying the network", len(tried))
    )
    if max(separations) == -np.inf:
        raise UnsuitableError(network.file, "it gives the same numbers, or NaN, for every face")
    best = tried[int(np.argmax(separations))]
    swapped = best._replace(order="bgr")
    has_colour = any(each.ndim == 3 and np.ptp(each, axis=2).any() for each in aligned_faces)
    order_matters = has_colour and not network.is_grey and not given
    return swapped if order_matters and separation_with(swapped) > max(separations) else best


def separation(embeddings: Array, people: Array) -> float:
    """Return d-prime between the cosines of mated pairs and of impostor pairs, after centring.

    With too few mated pairs, return minus the impostors' deviation, which a wrong input widens.
    """
    if not np.isfinite(embeddings).all() or not np.ptp(embeddings, axis=0).any():
        return -np.inf
    vectors = unit(embeddings.astype(float))
    vectors = unit(vectors - vectors.mean(axis=0))
    first, second = np.triu_indices(len(vectors), 1)
    cosines, is_mated = (vectors @ vectors.T)[first, second], people[first] == people[second]
    mates, impostors = cosines[is_mated], cosines[~is_mated]
    if len(mates) < 4:
        return -float(impostors.std())
    spread = np.sqrt((mates.var() + impostors.var()) / 2)
    return float((mates.mean() - impostors.mean()) / max(spread, TINY))
