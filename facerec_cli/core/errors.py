"""The errors that the library raises. Their text can be shown to a user as it is.

A message names a parameter in backticks, such as `closed_set`. The command line shows that as its
option, --closed-set.
"""

lazy from difflib import get_close_matches


class FacerecError(Exception):
    """The request is invalid or cannot be carried out. The message names the cause and remedy."""


class NotFoundError(FacerecError):
    """The model, person or face that was asked for does not exist."""


class BusyError(FacerecError):
    """Another program is writing the model or the index. Trying again later may work."""


class UnreadableError(FacerecError):
    """One input cannot be read. The other inputs can still be processed."""


class VideoError(UnreadableError):
    """An input is a video, where a photo was wanted."""

    def __init__(self, message: str = "a video, not a photo; save a frame of it as an image"):
        super().__init__(message)


class UnfitError(FacerecError):
    """A method cannot be fitted to this gallery."""


class ClusterError(FacerecError):
    """The cluster cannot be reached, or has failed."""


def counted(number: int, one: str, many: str = "") -> str:
    """Write a number with its noun in the singular or the plural, such as "2 faces"."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def not_enrolled(name: str, names: list[str], model: str) -> NotFoundError:
    """Make the error for a name that is not among `names`, and suggest the closest one.

    Failing that, it suggests a name that has this one among its words, as a first name is.
    """
    by_lower_case = {known.casefold(): known for known in names}
    close = get_close_matches(name.casefold(), by_lower_case, 1)
    close = close or [known for known in by_lower_case if name.casefold() in known.split()]
    remedy = (
        f"did you mean '{by_lower_case[close[0]]}'?" if close else "`facerec people` lists who is"
    )
    return NotFoundError(f"'{name}' is not in {model}; {remedy}")
