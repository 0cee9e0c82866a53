"""Load a network's file: YuNet or SFace, which are downloaded once, or the user's own."""

import hashlib
import os
import stat
import sys
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
lazy import ssl

lazy import requests
lazy from requests import exceptions

from ..errors import FacerecError
from ..inputs.sources import describe_open_error
from ..parallel.threads import Progress, no_progress

HUGGING_FACE = "https://huggingface.co"
MODEL_ZOO = "https://github.com/opencv/opencv_zoo/raw/main/models"
MAX_BYTES = 2**31  # the limit of a protocol buffer

progress = ContextVar[Progress]("progress", default=no_progress)  # reports each download


class WeightsError(FacerecError):
    """The weights are neither on this machine nor can be downloaded."""


class Weights(NamedTuple):
    """A network's file in OpenCV's model zoo."""

    model: str
    file: str
    sha256: str
    size: int

    @property
    def name(self) -> str:
        return self.file

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (Weights, tuple(self), load(self))


class OwnFile(NamedTuple):
    """A user's network. Its hash identifies it, and its path says where to look first."""

    name: str  # its absolute path
    sha256: str
    user: str = ""  # the model or profile that names it; the network may also lie beside that

    @classmethod
    def of(cls, path: str, content: bytes) -> OwnFile:
        """Describe a user's network by its path and hash, and keep its content in `loaded`."""
        file = cls(os.path.abspath(path), hashlib.sha256(content).hexdigest())
        loaded[file.sha256] = content
        return file

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (OwnFile, tuple(self), load(self))


NetworkFile = Weights | OwnFile


def _unpickle(kind: type[NetworkFile], fields: tuple[Any, ...], content: bytes) -> NetworkFile:
    """Unpickle a file with its content, so that a cluster's workers need not fetch it."""
    file = kind(*fields)
    loaded[file.sha256] = content
    return file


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

loaded: dict[str, bytes] = {}  # by hash


def load(file: NetworkFile) -> bytes:
    """Return the content of a network's file, reading or downloading it only once."""
    if file.sha256 not in loaded:
        if isinstance(file, Weights):
            loaded[file.sha256] = _read(file)
        else:
            find(file)
    return loaded[file.sha256]


def read_file(path: str) -> bytes:
    """Read a network or a profile that the user names."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
            raise FacerecError(f"{path} is not a file of at most 2 GiB, as a network is")
        return Path(path).read_bytes()
    except OSError as error:
        raise FacerecError(
            f"{path}: {describe_open_error(path, error)}; name an ONNX file"
        ) from None


def why_missing() -> str | None:
    """Load YuNet and SFace, downloading them if need be. Return why that failed, or None.

    A file with the wrong hash in FACEREC_WEIGHTS raises, since it must not pass unnoticed.
    """
    try:
        load(YUNET)
        load(SFACE)
    except WeightsError as error:
        return str(error)
    return None


def are_on_disk() -> bool:
    """Tell whether the files of YuNet and SFace exist, without reading or downloading them."""
    return _path_of(YUNET).is_file() and _path_of(SFACE).is_file()


def require(purpose: str) -> None:
    """Load or download the default weights, or raise a `WeightsError` that names `purpose`."""
    if why := why_missing():
        raise WeightsError(f"{purpose} needs the network weights: {why}")


def cache_folder() -> Path:
    """Return facerec's folder in the user's cache, which XDG_CACHE_HOME can override."""
    usual = {"darwin": "~/Library/Caches", "win32": "~/AppData/Local"}.get(sys.platform, "~/.cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual), "facerec")


def find(file: OwnFile) -> OwnFile:
    """Load a user's network, and return it with the path at which it was found.

    It is sought at its recorded path, beside the model or profile, and in FACEREC_WEIGHTS. Raises
    `FacerecError` if no file there has the right hash.
    """
    folders = (os.path.dirname(os.path.abspath(file.user)), os.environ.get("FACEREC_WEIGHTS"))
    elsewhere = [os.path.join(each, os.path.basename(file.name)) for each in folders if each]
    for path in filter(os.path.isfile, [file.name, *elsewhere]):
        if hashlib.sha256(content := read_file(path)).hexdigest() == file.sha256:
            loaded[file.sha256] = content
            return file._replace(name=os.path.abspath(path))
    fault = "has changed" if os.path.exists(file.name) else "is missing"
    raise FacerecError(
        f"{file.user} needs the network {file.name}, which {fault}; put the original there or "
        f"beside {file.user}, or pass `network` again"
    )


def _path_of(weights: Weights) -> Path:
    return Path(os.environ.get("FACEREC_WEIGHTS") or cache_folder(), weights.file)


def _read(weights: Weights) -> bytes:
    """Read weights from FACEREC_WEIGHTS or the cache, or else download them into the cache."""
    named, path = os.environ.get("FACEREC_WEIGHTS"), _path_of(weights)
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
        path.write_bytes(content)  # If this is cut short, the hash rejects the file next time.
    except OSError as error:
        raise WeightsError(
            f"they cannot be kept in {path.parent} ({error.strerror}); set XDG_CACHE_HOME to a "
            "folder that can be written"
        ) from error
    return content


def _download(weights: Weights) -> bytes:
    """Download weights from Hugging Face or else GitHub, or only from FACEREC_WEIGHTS_URL.

    If every source fails, the `WeightsError` gives the cause for each.
    """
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


TIMEOUT_SECONDS = 10
PROGRESS_STEPS = 100


class DownloadError(Exception):
    """A failed download. The message gives the host and the cause, and never a password."""


def fetch(url: str, size: int, sha256: str, progress: Progress) -> bytes:
    """Download a file of known size and hash. Proxy variables and SSL_CERT_FILE apply."""
    host = _host(url)
    trusted = os.environ.get("SSL_CERT_FILE") or True
    try:
        with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS, verify=trusted) as response:
            if not response.ok:
                raise DownloadError(f"{host}: HTTP {response.status_code} {response.reason}")
            chunks = response.iter_content(size // PROGRESS_STEPS + 1)
            content = bytearray()
            for chunk in progress(
                chunks, f"Downloading {size / 1e6:.1f} MB from {host}", PROGRESS_STEPS
            ):
                content += chunk
                if len(content) > size:
                    break
    except (OSError, ValueError) as error:
        raise DownloadError(f"{host}: {_cause(error)}") from error
    if hashlib.sha256(content).hexdigest() == sha256:
        return bytes(content)
    if "html" in response.headers.get("Content-Type", ""):
        raise DownloadError(f"{host}: it sent a web page, as a login or a filter does")
    wrong = f"it sent only {len(content):,} of {size:,} bytes" if len(content) < size else ""
    raise DownloadError(f"{host}: {wrong or 'the file has the wrong SHA-256 hash'}")


def _host(url: str) -> str:
    """Return the host of an address for use in messages, without any password.

    Raises `DownloadError` unless it is a valid HTTP or HTTPS address.
    """
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.hostname + (f":{parts.port}" if parts.port else "")
    except ValueError:
        pass
    shown = url.rpartition("@")[2]
    raise DownloadError(f"{shown} is not an address such as https://example.org/weights")


def _cause(error: BaseException) -> str:
    """Describe a failed request by its root cause, which `requests` wraps several times."""
    root = error
    while deeper := root.__cause__ or root.__context__:
        root = deeper
    if isinstance(root, ssl.SSLCertVerificationError):
        return f"{root.verify_message}; SSL_CERT_FILE can name a private authority"
    if isinstance(root, TimeoutError):
        reason = f"no answer for {TIMEOUT_SECONDS} seconds"
    elif isinstance(error, exceptions.ChunkedEncodingError):
        reason = "the connection broke off"
    elif isinstance(error, exceptions.InvalidURL):
        reason = "its address, or the proxy's, is malformed"
    else:
        reason = getattr(root, "strerror", None) or str(root)
    return f"the proxy failed: {reason}" if isinstance(error, exceptions.ProxyError) else reason
