"""Names for the array types that cross module boundaries."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]


class Size(NamedTuple):
    """Height by width, as in the papers."""

    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.height}x{self.width}"

    @classmethod
    def parse(cls, text: str) -> Size:
        """Read a size such as "112x92", in which the height comes first."""
        height, width = text.lower().split("x")
        return cls(int(height), int(width))


def single(**arrays: Array) -> Arrays:
    """Convert each named array to float32, and return them by name."""
    return {name: array.astype("float32") for name, array in arrays.items()}


def nest(**states: Arrays) -> Arrays:
    """Join several sets of arrays into one, with each set's name and a dot before its keys."""
    return {f"{part}.{k}": array for part, state in states.items() for k, array in state.items()}


def part_of(state: Arrays, part: str) -> Arrays:
    """Return the arrays that `nest` stored under the name `part`, with that prefix removed."""
    return {k.partition(".")[2]: array for k, array in state.items() if k.startswith(part + ".")}
