"""Read what an ONNX file takes and gives.

OpenCV does not tell, and the `onnx` package is too large to require for it. The field numbers
are those of onnx.proto.
"""

from collections.abc import Iterator
from typing import NamedTuple

MODEL_GRAPH = 7
GRAPH_INITIALIZER, GRAPH_INPUT, GRAPH_OUTPUT = 5, 11, 12
WEIGHT_NAME, WEIGHT_EXTERNAL_DATA = 8, 13
VALUE_NAME, VALUE_TYPE, TYPE_TENSOR = 1, 2, 1
TENSOR_ELEMENT, TENSOR_SHAPE, SHAPE_DIMENSION, DIMENSION_VALUE = 1, 2, 1, 1
ELEMENTS = {1: "float32", 2: "uint8", 10: "float16", 11: "float64"}

VARINT, SIZED = 0, 2
FIXED_BYTES = {1: 8, 5: 4}  # by wire type


class Port(NamedTuple):
    """An input or an output."""

    name: str
    dtype: str  # NumPy's name, or "" for one that holds no pixels
    shape: tuple[int, ...]  # -1 where it varies


class Signature(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]
    has_external_weights: bool


def read_signature(content: bytes) -> Signature:
    """Raises ValueError unless this is a whole ONNX file."""
    graph = _part(memoryview(content), MODEL_GRAPH)
    weights = list(_fields(graph, GRAPH_INITIALIZER))
    constants = {str(_part(weight, WEIGHT_NAME), "utf-8") for weight in weights}
    inputs, outputs = ([*map(_port, _fields(graph, side))] for side in (GRAPH_INPUT, GRAPH_OUTPUT))
    if not inputs or not outputs:
        raise ValueError("no graph")
    return Signature(
        [port for port in inputs if port.name not in constants],
        outputs,
        any(_part(weight, WEIGHT_EXTERNAL_DATA) for weight in weights),
    )


def _port(value: memoryview) -> Port:
    tensor = _part(value, VALUE_TYPE, TYPE_TENSOR)
    dimensions = _fields(_part(tensor, TENSOR_SHAPE), SHAPE_DIMENSION)
    sizes = (_integer(_part(dimension, DIMENSION_VALUE)) for dimension in dimensions)
    return Port(
        str(_part(value, VALUE_NAME), "utf-8"),
        ELEMENTS.get(_integer(_part(tensor, TENSOR_ELEMENT)), ""),
        tuple(size if 0 < size < 2**31 else -1 for size in sizes),
    )


def _part(message: memoryview, *numbers: int) -> memoryview:
    """The field at the end of this path, which is empty if it is absent."""
    for number in numbers:
        message = [message[:0], *_fields(message, number)][-1]
    return message


def _fields(message: memoryview, number: int) -> Iterator[memoryview]:
    """The bytes of each field with this number, in a protocol buffer."""
    while message:
        key, message = _split_varint(message)
        field, wire_type = divmod(_integer(key), 8)
        if wire_type == VARINT:
            size = len(_split_varint(message)[0])
        elif wire_type == SIZED:
            prefix, message = _split_varint(message)
            size = _integer(prefix)
        else:
            size = FIXED_BYTES.get(wire_type, -1)
        if not field or not 0 <= size <= len(message):
            raise ValueError("not a protocol buffer, or cut off")
        if field == number:
            yield message[:size]
        message = message[size:]


def _split_varint(message: memoryview) -> tuple[memoryview, memoryview]:
    for size, byte in enumerate(message[:10], 1):
        if byte < 0x80:
            return message[:size], message[size:]
    raise ValueError("an integer is cut off")


def _integer(varint: memoryview) -> int:
    return sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(varint[:10]))
