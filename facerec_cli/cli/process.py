"""Adapt the process to its surroundings: signals, standard streams, Windows and libraries."""

import errno
import io
import os
import signal
import sys
import warnings
from typing import NoReturn
lazy import glob
lazy import logging
lazy from importlib.metadata import distributions

from ..core.errors import FacerecError

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Stopped(KeyboardInterrupt):
    """Raised by SIGTERM and SIGHUP, so that they cause the same clean-up as Ctrl-C."""

    def __init__(self, number: int) -> None:
        self.number = number


def expand_wildcards(arguments: list[str]) -> list[str]:
    """Expand `*`, `?`, `~` and variables, which Windows' shells leave to the program.

    Unlike click, this takes square brackets literally, as in the folder `Trip [2019]`, and leaves
    alone a path that exists and the pattern after `--exclude`.
    """
    expanded = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if previous == "--exclude" or argument.startswith("-") or os.path.lexists(argument):
            expanded.append(argument)
        else:
            pattern = os.path.expandvars(os.path.expanduser(argument))
            expanded += sorted(glob.glob(pattern.replace("[", "[[]"), recursive=True)) or [pattern]
    return expanded


def decode_path(line: bytes) -> str:
    """Decode a path from a list. Windows' `dir` writes lists in the console's code page."""
    try:
        return os.fsdecode(line)
    except UnicodeDecodeError:  # Only Windows refuses bytes that are not UTF-8.
        return line.decode("oem", "replace")


def is_closed_pipe(error: OSError) -> bool:
    """Tell whether the reader of our output has gone, which Windows reports as EINVAL."""
    is_invalid_write = error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (os.name == "nt" and is_invalid_write)


def silence_decoders() -> None:
    """Hide the decoders' remarks on odd metadata. A file that cannot be read gets its own error."""
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for library in ("PIL", "imagecodecs"):
        logging.getLogger(library).addHandler(logging.NullHandler())


def exit_status(stop: BaseException | None) -> int:
    """Return 128 plus the number of the signal that raised `stop`, which is SIGINT by default."""
    return 128 + (stop.number if isinstance(stop, Stopped) else signal.SIGINT)


def handle_stop_signals() -> None:
    """Make SIGTERM and SIGHUP raise `Stopped`, unless they are ignored, as under nohup."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)


def _stop(number: int, frame: object) -> NoReturn:
    """Handle a stop signal: ignore any further ones, and raise `Stopped`."""
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)  # `timeout` signals again during the clean-up.
    raise Stopped(number)


class _ClosedInput(io.TextIOBase):
    """Stands in for a closed standard input, which is an error only if a command reads it."""

    def fileno(self) -> NoReturn:
        raise FacerecError("standard input is closed; pipe something in, or name a file")

    buffer = property(fileno)


def guard_closed_streams() -> None:
    """Replace closed standard streams, so that no file opened later takes their descriptors.

    Raises `FacerecError` if standard output is closed.
    """
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if stream is None:
            os.open(os.devnull, os.O_RDWR)
    sys.stdin = sys.stdin or _ClosedInput()
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    if sys.stdout is None:
        raise FacerecError(f"standard output is closed; to discard it, send it to {os.devnull}")


OUR_OPENCV = "opencv-contrib-python-headless"
OTHER_OPENCVS = ("opencv-python", "opencv-python-headless", "opencv-contrib-python")


def opencv_remedy(error: Exception) -> str | None:
    """Say how to repair OpenCV if this error comes from a broken installation, or return None.

    OpenCV's four wheels all install the folder `cv2`, and so overwrite each other.
    """
    is_broken = isinstance(error, ImportError | AttributeError) and (
        "cv2" in str(error) or str(error.name).startswith("cv2")
    )
    if not is_broken and type(error).__module__ != "cv2":
        return None
    others = " ".join(name for name in OTHER_OPENCVS if any(distributions(name=name)))
    reinstall = f"pip install --force-reinstall {OUR_OPENCV}"
    if others:
        return f"{others} has overwritten OpenCV; run `pip uninstall {others}`, then `{reinstall}`"
    return f"OpenCV is damaged ({error}); run `{reinstall}`" if is_broken else None
