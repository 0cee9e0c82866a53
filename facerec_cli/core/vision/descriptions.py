"""Save an embedder in a profile file or in a model, and load it again."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..arrays import Arrays
from ..errors import FacerecError
from . import weights
from .embedder import Convention, Embedder, sface
from .network import Network
from .profile import ARRAYS, Profile

DEFAULT = "sface"
FORMAT = 1
BEGINNING = '{"facerec_profile"'  # of a profile file


def name_of(embedder: Embedder) -> str:
    """Return the value of `network` that selects this embedder's network."""
    file = embedder.network.file
    return DEFAULT if file == weights.SFACE else file.name


def to_json(embedder: Embedder, folder: str) -> str:
    """Serialise an embedder for a profile file in `folder`.

    The path of a network under that folder is written as a relative one.
    """
    fields = _fields(embedder)
    if fields["network"].startswith(os.path.join(os.path.abspath(folder), "")):
        fields["network"] = os.path.relpath(fields["network"], folder)
    return json.dumps(fields) + "\n"


def from_json(content: bytes, path: str) -> Embedder:
    """Load the profile file at `path`, and find and check the network that it names."""
    with _reporting_damage(path):
        fields = json.loads(content)
        file = _network_file(fields, path)
        return _embedder(fields, file if isinstance(file, weights.Weights) else weights.find(file))


def to_arrays(embedder: Embedder | None) -> Arrays:
    """Serialise an embedder as arrays for a model.

    The default SFace, or None, gives no arrays, so that the model follows each release's profile.
    """
    if embedder in (None, sface()):
        return {}
    assert embedder
    fields = _fields(embedder)
    matrices = {name: np.array(fields["profile"].pop(name)) for name in ARRAYS}
    return {"fields": np.frombuffer(json.dumps(fields).encode(), np.uint8), **matrices}


def from_arrays(arrays: Arrays, model: str) -> Embedder:
    """Load an embedder from a model, without reading the network's file yet."""
    if not arrays:
        return sface()
    with _reporting_damage(model):
        fields = json.loads(arrays["fields"].tobytes())
        fields["profile"] |= {name: arrays[name] for name in ARRAYS}
        return _embedder(fields, _network_file(fields, model))


def _fields(embedder: Embedder) -> dict[str, Any]:
    """Describe an embedder in plain values, as a profile file and a model store it."""
    return {
        "facerec_profile": FORMAT,
        "network": name_of(embedder),
        "sha256": embedder.network.file.sha256,
        "input": str(embedder.convention),
        "input_settled": embedder.convention_settled,
        "calibrated": embedder.calibrated,
        "profile": embedder.profile.to_dict(),
    }


def _network_file(fields: dict[str, Any], stored_in: str) -> weights.NetworkFile:
    """Return the network file that a description names, without reading it.

    A relative path starts at the folder of `stored_in`. A newer format raises `FacerecError`.
    """
    if fields["facerec_profile"] > FORMAT:
        raise FacerecError(f"{stored_in} is from a newer release; upgrade facerec")
    if fields["sha256"] == weights.SFACE.sha256:
        return weights.SFACE
    path = os.path.join(os.path.dirname(os.path.abspath(stored_in)), fields["network"])
    return weights.OwnFile(path, str(fields["sha256"]), stored_in)


def _embedder(fields: dict[str, Any], file: weights.NetworkFile) -> Embedder:
    """Rebuild an embedder from its description. Raises `ValueError` if that is damaged."""
    profile = Profile.from_dict(fields["profile"])
    width = len(profile.average)
    numbers = np.concatenate([profile.average, profile.whitening.ravel(), profile.impostors])
    if profile.mean_faces.size:
        numbers = np.append(numbers, profile.vectors(profile.mean_faces))
    is_complete = profile.whitening.shape in ((0,), (width, width)) and np.isfinite(numbers).all()
    if not (is_complete and profile.impostors.deviation > 0 and profile.usual_length > 0):
        raise ValueError("not a profile")
    return Embedder(
        sface().network if file == weights.SFACE else Network(file),
        Convention.parse(fields["input"]),
        profile,
        bool(fields["calibrated"]),
        bool(fields["input_settled"]),
    )


@contextmanager
def _reporting_damage(stored_in: str) -> Iterator[None]:
    """Convert any failure to parse a profile into one clear error."""
    try:
        yield
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise FacerecError(
            f"{stored_in} holds no profile, or a damaged one; `facerec calibrate` writes one"
        ) from None
