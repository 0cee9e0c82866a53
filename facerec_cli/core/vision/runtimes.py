"""Run an ONNX network: with OpenVINO where it is installed, and with OpenCV otherwise."""

import hashlib
import os
import re
import sys
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import FacerecError
from ..files import open_private
from . import weights
lazy from ..opencv import cv2

CONVERTER = "openvino.tools.ovc"  # Importing this module sends telemetry.
OLDEST_OPENVINO = (2026, 5)  # Earlier releases cannot read SFace's quantised weights.
CHECKSUM_BYTES = 4

type Session = Callable[[Array], Sequence[Array]]
"""A loaded network, for one thread at a time. It maps an input to new arrays of the outputs."""


class Graph(NamedTuple):
    """A network's file, with the input and the outputs to use."""

    file: weights.NetworkFile
    input: str
    shape: tuple[int, ...]  # The shape of the input, with -1 where it varies.
    outputs: tuple[str, ...]
    full_precision: bool = False  # Otherwise OpenVINO uses bfloat16 if the processor has it.


def chosen() -> str:
    """Return the runtime that FACEREC_RUNTIME names, or else the fastest one installed."""
    asked = os.environ.get("FACEREC_RUNTIME", "").lower()
    if asked and asked not in RUNTIMES:
        raise FacerecError(f"FACEREC_RUNTIME is '{asked}'; use {' or '.join(RUNTIMES)}")
    if asked == "opencv":
        return asked
    with _importing:
        if _import_openvino():
            return "openvino"
    if asked:
        raise FacerecError(
            f"FACEREC_RUNTIME asks for OpenVINO, but {OLDEST_OPENVINO[0]}.{OLDEST_OPENVINO[1]} or "
            "later cannot be imported; install facerec-cli[fast]"
        )
    return "opencv"


def load(graph: Graph) -> Session:
    """Load a network with the chosen runtime."""
    return RUNTIMES[chosen()](graph)


def failures() -> tuple[type[Exception], ...]:
    """Return the exceptions that the runtimes raise for a network that they cannot load or run."""
    return cv2.error, RuntimeError


def why_failed(error: Exception) -> str:
    """Describe a runtime's failure in one line, and suggest the other runtime."""
    *_, last = "", *filter(str.strip, str(error).replace("> ", "").splitlines())
    other = "installing facerec-cli[fast]" if chosen() == "opencv" else "FACEREC_RUNTIME=opencv"
    return f"{chosen()} cannot run it ({last.strip()[-200:]}); try {other}"


def with_opencv(graph: Graph) -> Session:
    """Load a network with OpenCV."""
    network = cv2.dnn.readNetFromONNX(np.frombuffer(weights.load(graph.file), np.uint8))

    def run(tensor: Array) -> list[Array]:
        network.setInput(tensor, graph.input)
        return [output.copy() for output in network.forward(graph.outputs)]

    return run


def with_openvino(graph: Graph) -> Session:
    """Load a network with OpenVINO. Compiling is slow, so its result is cached on disk."""
    with _importing:
        openvino = _import_openvino()
    core = openvino.Core()
    has_bf16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if has_bf16 and not graph.full_precision else "f32",
        "INFERENCE_NUM_THREADS": 1,  # Our own threads fill the cores.
        "NUM_STREAMS": 1,
        "ENABLE_CPU_PINNING": False,
    }
    processor = core.get_property("CPU", "FULL_DEVICE_NAME")
    key = repr((graph.file.sha256, graph[1:], settings, openvino.__version__, processor))
    path = weights.cache_folder() / "compiled" / hashlib.sha256(key.encode()).hexdigest()[:32]
    cached = None
    try:
        cached = openvino.Tensor(_read_cached(path), shared_memory=True)
        compiled = core.import_model(cached, "CPU", settings)
    except OSError, RuntimeError:
        whole = core.read_model(weights.load(graph.file))
        # Some exporters list every weight as an input too.
        model = openvino.Model(
            [whole.output(name) for name in graph.outputs], [whole.input(graph.input).node]
        )
        model.reshape(list(graph.shape))
        compiled = core.compile_model(model, "CPU", settings)
        with suppress(OSError, RuntimeError):
            _write_cached(path, compiled.export_model().getvalue())
    request = compiled.create_infer_request()
    with _importing:  # `infer` calls this, and two first calls at the same time would deadlock.
        openvino.Type.f32.to_dtype()

    # The compiled network may point into `cached`, so the session has to keep that alive.
    def run(tensor: Array, kept_alive: object = cached) -> Sequence[Array]:
        return request.infer(tensor, share_inputs=True).to_tuple()

    return run


RUNTIMES = {"openvino": with_openvino, "opencv": with_opencv}
_importing = Lock()


@cache
def _import_openvino() -> Any:
    """Import OpenVINO without its converter. Return None if it is missing, broken or too old.

    A program that also needs the converter can still import it from `openvino.tools.ovc`.
    """
    is_first_import = "openvino" not in sys.modules
    if is_first_import:
        sys.modules[CONVERTER] = None  # type: ignore[assignment]
    try:
        openvino = import_module("openvino")
    except ImportError:
        return None
    finally:
        if is_first_import:
            del sys.modules[CONVERTER]
    version = re.findall(r"\d+", getattr(openvino, "__version__", ""))
    return openvino if tuple(map(int, version[:2])) >= OLDEST_OPENVINO else None


def _read_cached(path: Path) -> Array:
    """Read a compiled network. Raises `OSError` if it is damaged or still being written."""
    stored = np.fromfile(path, np.uint8)
    content, checksum = stored[:-CHECKSUM_BYTES], stored[-CHECKSUM_BYTES:]
    if _checksum(content.data) != checksum.tobytes() or not len(content):
        raise OSError(f"{path} is incomplete")
    return content


def _write_cached(path: Path, content: bytes) -> None:
    """Write a compiled network and its checksum to a file that only its owner can read."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with open(path, "wb", opener=open_private) as file:
        file.writelines([content, _checksum(content)])


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES)
