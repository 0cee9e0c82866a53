"""Errors whose text is fit to show a user as it is."""


class FacerecError(Exception):
    """Nothing can be done. The message names the cause and the remedy."""


class UnreadableError(FacerecError):
    """One input cannot be read; the others can go on."""


class VideoError(UnreadableError):
    """An input is a video, where a photo was wanted."""

    def __init__(self, message: str = "a video, not a photo; save a frame of it as an image"):
        super().__init__(message)


class UnfitError(FacerecError):
    """A method cannot take this gallery."""


class ClusterError(FacerecError):
    """The cluster cannot be reached, or has failed."""


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def not_enrolled(name: str, names: list[str], model: str) -> FacerecError:
    from difflib import get_close_matches

    close = get_close_matches(name, names, 1)
    remedy = f"did you mean '{close[0]}'?" if close else "`facerec people` lists who is"
    return FacerecError(f"'{name}' is not in {model}; {remedy}")
