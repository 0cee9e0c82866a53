"""Run an ONNX file as a face network: find the image that it takes and the embedding it gives."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
lazy import onnx
lazy from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from ..arrays import Array, Size
from ..errors import FacerecError
from ..parallel.threads import InstancePool
from . import runtimes, weights
from .geometry import TEMPLATE_SIZE

PIXEL_TYPES = {1: "float32", 2: "uint8", 10: "float16", 11: "float64"}  # by `TensorProto.DataType`
INPUT_SIDES = range(24, 1025)  # pixels
EMBEDDING_WIDTHS = range(16, 4097)
MAX_BATCH = 256
MAX_OUTPUTS = 4


class Port(NamedTuple):
    """The name, type and shape of one of a network's input or output tensors."""

    name: str
    dtype: str  # NumPy's name, or "" for a type that cannot hold pixels
    shape: tuple[int, ...]  # -1 where it varies


class UnsuitableError(FacerecError):
    """A file is not a face network, or does not run."""

    def __init__(self, file: weights.NetworkFile, why: str) -> None:
        super().__init__(f"{file.name} cannot serve as a face network: {why}")

    def __reduce__(self) -> tuple[Any, ...]:
        return FacerecError, self.args


class Network:
    """A network that takes NCHW or NHWC, grey or colour, in any batch size. It is thread-safe.

    The `file` is not read until it is needed. `tensors` describes its image input and its embedding
    output. Giving them avoids importing the `onnx` package, which is slow to load.
    """

    def __init__(self, file: weights.NetworkFile, tensors: tuple[Port, Port] | None = None) -> None:
        self.file, self._known_tensors = file, tensors
        self._sessions = InstancePool(partial(Network._load, self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.file, self._tensors)

    @cached_property
    def _tensors(self) -> tuple[Port, Port]:
        """Return the image input and the embedding output, read from the file unless given."""
        return self._known_tensors or _find_input_and_output(self.file)

    @cached_property
    def size(self) -> Size:
        """Return the height and width of the image that the network takes."""
        shape = self._tensors[0].shape
        return Size(*(shape[2:] if _channels_first(shape) else shape[1:3]))

    @cached_property
    def is_grey(self) -> bool:
        return 1 in self._tensors[0].shape[1:]

    @property
    def takes_bytes(self) -> bool:
        """Tell whether the network's input is uint8."""
        return self._tensors[0].dtype == "uint8"

    def __call__(self, values: Array) -> Array:
        """Embed one face of height x width x channels. No other face can affect the result."""
        _, dtype, shape = self._tensors[0]
        tensor = np.empty(shape, dtype)
        tensor[:] = values.transpose(2, 0, 1) if _channels_first(shape) else values
        try:
            with self._sessions.borrow() as session:
                (output,) = session(tensor)
        except runtimes.failures() as error:
            raise UnsuitableError(self.file, runtimes.why_failed(error)) from error
        embedding = output.reshape(len(tensor), -1)[0].astype(np.float32)
        if len(embedding) not in EMBEDDING_WIDTHS:
            raise UnsuitableError(self.file, f"it gives {len(embedding):,} numbers for a face")
        return embedding

    def warm_up(self) -> None:
        """Check the file, and start loading it while the caller does something else."""
        weights.load(self.file)
        self._sessions.warm_up()

    def _load(self) -> runtimes.Session:
        """Load one session of the network with the chosen runtime."""
        image, vector = self._tensors
        return runtimes.load(runtimes.Graph(self.file, image.name, image.shape, (vector.name,)))


def _find_input_and_output(file: weights.NetworkFile) -> tuple[Port, Port]:
    """Return an ONNX file's image input and embedding output, or raise `UnsuitableError`."""
    try:
        graph = onnx.load_model_from_string(weights.load(file)).graph
    except DecodeError:
        graph = onnx.GraphProto()
    constants = {weight.name for weight in graph.initializer}  # Some exporters list them as inputs.
    inputs = [_describe_tensor(value) for value in graph.input if value.name not in constants]
    outputs = [_describe_tensor(value) for value in graph.output]
    if not inputs or not outputs:
        raise UnsuitableError(file, "it is not an ONNX file, or is cut off")
    if any(weight.external_data for weight in graph.initializer):
        raise UnsuitableError(
            file, "its weights are in other files; `onnx.save(onnx.load(A), B)` joins them"
        )
    if not (image := _as_image_input(inputs[0])):
        raise UnsuitableError(file, f"it takes {_format_shape(inputs[0])}, not an image of a face")
    if len(outputs) > MAX_OUTPUTS:
        raise UnsuitableError(file, f"it has {len(outputs)} outputs, as a detector has")
    if not (vector := next(filter(_may_be_vector, outputs), None)):
        raise UnsuitableError(file, f"it gives {_format_shape(outputs[0])}, not an embedding")
    return image, vector


def _describe_tensor(value: onnx.ValueInfoProto) -> Port:
    """Read the name, type and shape of an ONNX input or output."""
    tensor = value.type.tensor_type
    shape = tuple(axis.dim_value if axis.dim_value > 0 else -1 for axis in tensor.shape.dim)
    return Port(value.name, PIXEL_TYPES.get(tensor.elem_type, ""), shape)


def _channels_first(shape: tuple[int, ...]) -> bool:
    return shape[1] in (1, 3)


def _as_image_input(tensor: Port) -> Port | None:
    """Return an input with a concrete shape, or None if it is not a batch of images.

    Dimensions that vary become a batch of 1, 3 channels and sides of 112 pixels.
    """
    if len(tensor.shape) != 4 or not tensor.dtype:
        return None
    batch, *rest = tensor.shape
    channels = 2 if rest[2] in (1, 3) or rest[0] > 3 else 0
    usual = [3 if axis == channels else TEMPLATE_SIZE.height for axis in range(3)]
    rest = [size if size > 0 else default for size, default in zip(rest, usual, strict=True)]
    sides = rest[:channels] + rest[channels + 1 :]
    is_image = rest[channels] in (1, 3) and all(side in INPUT_SIDES for side in sides)
    shape = (max(batch, 1), *rest)
    return tensor._replace(shape=shape) if is_image and batch <= MAX_BATCH else None


def _may_be_vector(tensor: Port) -> bool:
    """Tell whether an output's shape could be an embedding's, unlike a norm or a feature map."""
    sizes = [size for size in tensor.shape[1:] or tensor.shape if size != 1]
    return not tensor.shape or sizes == [-1] or (len(sizes) == 1 and sizes[0] in EMBEDDING_WIDTHS)


def _format_shape(tensor: Port) -> str:
    return " x ".join(str(size) if size > 0 else "?" for size in tensor.shape) or "no known shape"
