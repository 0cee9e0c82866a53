"""Find the two networks' weights, downloading them once."""

import hashlib
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import FacerecError

MIRRORS = (
    "https://huggingface.co/opencv/{model}/resolve/main/{file}",
    "https://github.com/opencv/opencv_zoo/raw/main/models/{model}/{file}",
)
TIMEOUT_SECONDS = 10


class WeightsError(FacerecError):
    """The weights are not to be had."""


class Weights(NamedTuple):
    """A network's file in OpenCV's model zoo."""

    model: str
    file: str
    sha256: str

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's workers are handed the content, and fetch nothing."""
        return _received, (tuple(self), load(self))


def _received(fields: tuple[str, str, str], content: bytes) -> Weights:
    loaded[Weights(*fields)] = content
    return Weights(*fields)


YUNET = Weights(
    "face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)
SFACE = Weights(
    "face_recognition_sface",
    "face_recognition_sface_2021dec_int8bq.onnx",
    "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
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
    if os.environ.get("FACEREC_OFFLINE", "0") not in ("", "0"):
        raise WeightsError(
            "FACEREC_OFFLINE forbids downloading them; unset it, or name their folder in "
            "FACEREC_WEIGHTS"
        )
    _download(weights, path)
    return path.read_bytes()


def _download(weights: Weights, path: Path) -> None:
    import pooch

    pooch.get_logger().disabled = True
    own = os.environ.get("FACEREC_WEIGHTS_URL")
    for mirror in [own.rstrip("/") + "/{file}"] if own else MIRRORS:
        url = mirror.replace("{model}", weights.model).replace("{file}", weights.file)
        downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
        try:
            pooch.retrieve(url, weights.sha256, path.name, path.parent, downloader=downloader)
            return
        except ValueError:
            cause = "wrong SHA-256 hash"
        except OSError as error:
            cause = error.strerror if isinstance(error.strerror, str) else type(error).__name__
    raise WeightsError(
        f"downloading {weights.file} failed ({cause}); try again, or name a folder that holds "
        "them in FACEREC_WEIGHTS"
    )
