"""Errors whose text is fit to show a user as it is."""


class FacerecError(Exception):
    """Nothing can be done. The message names the cause and the remedy."""


class UnreadableError(FacerecError):
    """One input cannot be read; the others can go on."""


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
