"""Find the two networks' weights, downloading them once."""

import hashlib
import os
import sys
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import FacerecError
from ..parallel.threads import Progress, no_progress

HUGGING_FACE = "https://huggingface.co"
MODEL_ZOO = "https://github.com/opencv/opencv_zoo/raw/main/models"

progress = ContextVar[Progress]("progress", default=no_progress)  # sees each download


class WeightsError(FacerecError):
    """The weights are not to be had."""


class Weights(NamedTuple):
    """A network's file in OpenCV's model zoo."""

    model: str
    file: str
    sha256: str
    size: int

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's workers are handed the content, and fetch nothing."""
        return _received, (tuple(self), load(self))


def _received(fields: tuple[str, str, str, int], content: bytes) -> Weights:
    loaded[Weights(*fields)] = content
    return Weights(*fields)


YUNET = Weights(
    "face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    232_589,
)
SFACE = Weights(
    "face_recognition_sface",
    "face_recognition_sface_2021dec_int8bq.onnx",
    "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
    10_667_852,
)

loaded: dict[Weights, bytes] = {}


def load(weights: Weights) -> bytes:
    if weights not in loaded:
        loaded[weights] = _read(weights)
    return loaded[weights]


def why_missing() -> str | None:
    """None if both networks can be loaded. A named folder with wrong bytes is an error."""
    try:
        load(YUNET)
        load(SFACE)
    except WeightsError as error:
        return str(error)
    return None


def require(user: str) -> None:
    if why := why_missing():
        raise WeightsError(f"{user} needs the network weights: {why}")


def cache_folder() -> Path:
    usual = {"darwin": "~/Library/Caches", "win32": "~/AppData/Local"}.get(sys.platform, "~/.cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual), "facerec")


def _read(weights: Weights) -> bytes:
    named = os.environ.get("FACEREC_WEIGHTS")
    path = Path(named or cache_folder(), weights.file)
    if path.is_file():
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() == weights.sha256:
            return content
        if named:
            raise FacerecError(f"{path} has the wrong SHA-256 hash; download it again")
    if named:
        raise WeightsError(f"{path} does not exist; put it there, or unset FACEREC_WEIGHTS")
    for switch in ("FACEREC_OFFLINE", "HF_HUB_OFFLINE"):
        if os.environ.get(switch, "").lower() not in ("", "0", "false", "no", "off"):
            raise WeightsError(
                f"{switch} forbids downloading them; unset it, or name their folder in "
                "FACEREC_WEIGHTS"
            )
    content = _download(weights)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)  # the hash rejects it if this is cut short
    except OSError as error:
        raise WeightsError(
            f"they cannot be kept in {path.parent} ({error.strerror}); set XDG_CACHE_HOME to a "
            "folder that can be written"
        ) from error
    return content


def _download(weights: Weights) -> bytes:
    from .download import DownloadError, fetch

    hub = (os.environ.get("HF_ENDPOINT") or HUGGING_FACE).rstrip("/")
    folders = [f"{hub}/opencv/{weights.model}/resolve/main", f"{MODEL_ZOO}/{weights.model}"]
    if own := os.environ.get("FACEREC_WEIGHTS_URL"):
        folders = [own.rstrip("/")]
    causes = []
    for folder in folders:
        try:
            return fetch(f"{folder}/{weights.file}", weights.size, weights.sha256, progress.get())
        except DownloadError as error:
            causes.append(f"({error})")
    raise WeightsError(
        f"downloading {weights.file} failed {' '.join(causes)}; try again, or name a folder that "
        "holds them in FACEREC_WEIGHTS"
    )
