"""Serve `identify --xmp`: write each file's sidecar as soon as its records are complete."""

import math

from .. import core
from ..core.errors import FacerecError, UnreadableError, counted
from .output import note, print_error
lazy from ..core.inputs.folders import managed_library_of
lazy from ..core.scoring.decision import Record

DIGIKAM_STEPS = (
    "digiKam users: follow docs/managers.md before digiKam reads these sidecars, "
    "or they can replace names that only its database holds"
)


class Sidecars:
    """Collects records, and writes each file's XMP sidecar.

    It writes on the main thread, so that a signal never leaves a half-written file behind.
    """

    def __init__(self, threshold: float = 0) -> None:
        """Refuse a model whose `threshold` nobody can reach, as it would withdraw every guess."""
        if math.isinf(threshold):
            raise FacerecError(
                "this model can name nobody, so --xmp would withdraw every guess; "
                "enroll more people or photos first"
            )
        self.written = self.failed = 0
        self._records: list[Record] = []
        self._libraries: set[str] = set()

    def add(self, record: Record) -> None:
        """Take the next record, and write the sidecar if it is the last of its file.

        A photo inside another program's library gets no sidecar. A failure is printed and counted.
        """
        self._records.append(record)
        if (record.face or 0) != record.faces:
            return
        records, self._records = self._records, []
        if not record.error and (library := managed_library_of(record.image)):
            if library not in self._libraries:
                self._libraries.add(library)
                note(f"{library} belongs to another program, so its photos get no sidecars")
            return
        try:
            self.written += core.write_sidecar(records)
        except UnreadableError as error:
            self.failed += 1
            print_error(f"{record.image}: {error}")

    def summary(self) -> str:
        """Say how many sidecars were written, and what digiKam needs."""
        failures = f"; {self.failed:,} left as they were, for errors" if self.failed else ""
        steps = f". {DIGIKAM_STEPS}" if self.written else ""
        return f"{counted(self.written, 'sidecar')} written or changed{failures}{steps}"
