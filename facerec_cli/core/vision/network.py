"""An ONNX file as a face network: which face it takes, and which output is the embedding."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from ..arrays import Array, Size
from ..errors import FacerecError
from ..parallel.pool import InstancePool
from . import runtimes, weights
from .geometry import TEMPLATE_SIZE
from .onnx_file import Port, read_signature

SIDES = range(24, 1025)  # of the input, in pixels
WIDTHS = range(16, 4097)  # of the embedding
LARGEST_BATCH = 256
MOST_OUTPUTS = 4


class UnsuitableError(FacerecError):
    """A file is no face network, or does not run."""

    def __init__(self, file: weights.NetworkFile, why: str) -> None:
        super().__init__(f"{file.name} cannot serve as a face network: {why}")

    def __reduce__(self) -> tuple[Any, ...]:
        return FacerecError, self.args


class Network:
    """Takes NCHW or NHWC, grey or colour, with any batch size. Any thread may use it.

    The `file` is not read until it is needed. `ports`, its image and its embedding, are found in it
    unless they are given.
    """

    def __init__(self, file: weights.NetworkFile, ports: tuple[Port, Port] | None = None) -> None:
        self.file = file
        if ports:
            self._ports = ports
        self._sessions = InstancePool(partial(Network._load, self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.file,)

    @cached_property
    def _ports(self) -> tuple[Port, Port]:
        try:
            inputs, outputs, has_external_weights = read_signature(weights.load(self.file))
        except ValueError:
            raise UnsuitableError(self.file, "it is not an ONNX file, or is cut off") from None
        if has_external_weights:
            raise UnsuitableError(
                self.file, "its weights are in other files; `onnx.save(onnx.load(A), B)` joins them"
            )
        if not (image := next(filter(None, map(_as_image, inputs[:1])), None)):
            found = ", ".join(map(_shown, inputs[:1])) or "nothing"
            raise UnsuitableError(self.file, f"it takes {found}, not an image of a face")
        if len(outputs) > MOST_OUTPUTS:
            raise UnsuitableError(self.file, f"it has {len(outputs)} outputs, as a detector has")
        if not (vector := next(filter(_may_be_vector, outputs), None)):
            raise UnsuitableError(self.file, f"it gives {_shown(outputs[0])}, not an embedding")
        return image, vector

    @cached_property
    def size(self) -> Size:
        shape = self._ports[0].shape
        return Size(*(shape[2:] if _channels_first(shape) else shape[1:3]))

    @cached_property
    def is_grey(self) -> bool:
        return 1 in self._ports[0].shape[1:]

    @property
    def takes_bytes(self) -> bool:
        return self._ports[0].dtype == "uint8"

    def __call__(self, values: Array) -> Array:
        """From height x width x channels to an embedding. No other face has a bearing on it."""
        _, dtype, shape = self._ports[0]
        tensor = np.empty(shape, dtype)
        tensor[:] = values.transpose(2, 0, 1) if _channels_first(shape) else values
        try:
            with self._sessions.borrow() as session:
                (output,) = session(tensor)
        except runtimes.failures() as error:
            raise UnsuitableError(self.file, runtimes.why_failed(error)) from error
        embedding = output.reshape(len(tensor), -1)[0].astype(np.float32)
        if len(embedding) not in WIDTHS:
            raise UnsuitableError(self.file, f"it gives {len(embedding):,} numbers for a face")
        return embedding

    def warm_up(self) -> None:
        """Check the file, and start loading it while the caller does something else."""
        weights.load(self.file)
        self._sessions.warm_up()

    def _load(self) -> runtimes.Session:
        image, vector = self._ports
        return runtimes.load(runtimes.Graph(self.file, image.name, image.shape, (vector.name,)))


def _channels_first(shape: tuple[int, ...]) -> bool:
    return shape[1] in (1, 3)


def _as_image(port: Port) -> Port | None:
    """With every size that varies fixed; None unless it is a batch of images."""
    if len(port.shape) != 4 or not port.dtype:
        return None
    batch, *rest = port.shape
    channels = 2 if rest[2] in (1, 3) or rest[0] > 3 else 0
    usual = [3 if axis == channels else TEMPLATE_SIZE.height for axis in range(3)]
    rest = [size if size > 0 else default for size, default in zip(rest, usual, strict=True)]
    sides = rest[:channels] + rest[channels + 1 :]
    is_image = rest[channels] in (1, 3) and all(side in SIDES for side in sides)
    shape = (max(batch, 1), *rest)
    return port._replace(shape=shape) if is_image and batch <= LARGEST_BATCH else None


def _may_be_vector(port: Port) -> bool:
    """Some networks also give the embedding's length, or a map of features."""
    sizes = [size for size in port.shape[1:] or port.shape if size != 1]
    return not port.shape or sizes == [-1] or (len(sizes) == 1 and sizes[0] in WIDTHS)


def _shown(port: Port) -> str:
    return " x ".join(str(size) if size > 0 else "?" for size in port.shape) or "no known shape"
