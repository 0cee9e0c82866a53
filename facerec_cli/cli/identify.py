"""`facerec identify`: search a model for each face, and pass the records to each output."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import chain
from typing import IO, Any
lazy import select

import click
lazy from rich.cells import cell_len

from .. import core
from ..core.errors import FacerecError, counted
from ..report.text import format_time, printable
from . import options, process
from .output import note, padded, print_error, print_line, progress, record_writer, styled
from .sidecars import Sidecars
lazy from ..core.scoring.decision import Record
lazy from ..core.search.searcher import Answer
lazy from ..report.files import check_distinct
lazy from ..report.pictures import PictureWriter

COLOURS = {"match": "green", "unknown": "yellow", "error": "red"}
SOURCES = {"user": "your label", "tag": "from a tag"}
MAX_NAME_COLUMNS = 24  # a longer name pushes the rest of its line along
INDENT = 5  # the columns that a face's number takes


@click.command("identify", short_help="Name the faces in images and videos.")
@click.argument("probes", nargs=-1, type=options.ANY_PATH, metavar="PROBE...")
@options.model
@options.method("See `facerec methods`.", "method", default="auto", show_default=True)
@options.faces
@click.option("--top", type=click.IntRange(1), default=1, metavar="K", help="List K candidates.")
@options.form
@options.fpir
@options.closed_set
@click.option(
    "--alone", is_flag=True, help="Judge each face by itself, and print its record at once."
)
@click.option(
    "--expect",
    multiple=True,
    metavar="NAME",
    shell_complete=options.complete_person,
    help="Exit with 3 unless a face matches NAME. Repeatable.",
)
@click.option("-q", "--quiet", is_flag=True, help="Print no records.")
@click.option(
    "--annotate", type=options.FOLDER, metavar="DIR", help="Write copies with boxes and names."
)
@click.option(
    "--explain", type=options.FOLDER, metavar="DIR", help="Write a picture of why, for each face."
)
@click.option(
    "--xmp",
    is_flag=True,
    help="Write the names into sidecars, for photo managers. Read docs/managers.md first.",
)
@click.option(
    "--from-file",
    type=click.File("rb"),
    metavar="FILE",
    help="Read paths, one a line. From - or a pipe, each is answered as it arrives.",
)
@click.option("-0", "--null", is_flag=True, help="With --from-file: NUL separates the paths.")
@click.option(
    "--every",
    type=float,
    metavar="SECONDS",
    help="How often to sample a video.  [default: 0.5, and 0.25 in a stream]",
)
@options.exclude
@options.index
@options.detector
@options.jobs
@options.scheduler
def command(
    probes: tuple[str, ...],
    faces: str,
    form: str,
    expect: tuple[str, ...],
    quiet: bool,
    annotate: str | None,
    explain: str | None,
    xmp: bool,
    from_file: IO[bytes] | None,
    null: bool,
    every: float | None,
    exclude: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
    **settings: Any,
) -> int:
    """Name the faces in each PROBE: an image, a video, a folder, or - for an
    image or a live stream on standard input. Strangers are "unknown". The faces
    are named together, with those in the index, so the records come at the end.

    \b
    Examples:
      facerec identify holiday/ -m family.facerec
      facerec identify party.jpg -m family.facerec --annotate labelled/
      facerec identify door.jpg -m family.facerec --expect Ada -q && echo Hello
      find . -name '*.heic' | facerec identify --from-file - -m family.facerec
      ffmpeg -i rtsp://door -c copy -f mpegts - | facerec identify - -m family.facerec
    """
    if not probes and from_file is None:
        raise click.UsageError("Name an image, a folder or a video.")
    if settings["closed_set"] and (flag := "--expect" if expect else "--xmp" if xmp else None):
        raise click.UsageError(f"{flag} refuses --closed-set, which would name any stranger.")
    if xmp and "-" in probes:
        raise click.UsageError("--xmp needs files to put sidecars beside, not standard input.")
    if null and from_file is None:
        raise click.UsageError("-0 needs --from-file.")
    if probes.count("-") + (getattr(from_file, "name", "") == "<stdin>") > 1:
        raise click.UsageError("Standard input can be read only once.")
    if every is not None and not 0.001 <= every <= 86_400:
        raise click.UsageError("--every takes seconds, from 0.001 to 86400.")
    if settings["index"]:
        check_distinct({"--index": settings["index"], "--annotate": annotate})
        check_distinct({"--index": settings["index"], "--explain": explain})
    if form == "tsv" and settings["top"] > 1 and not quiet:
        note("tsv has no field for the candidates of --top; use --format jsonl, csv or table")

    workers = options.workers(jobs, scheduler)
    search = core.Search(main_only=faces == "main", workers=workers, notify=note, **settings)
    expected = set(map(search.enrolled, expect))
    folders = [folder for folder in (annotate, explain) if folder]
    inputs: dict[str, Any] = {"every": every, "skip": folders, "frames": bool(folders)}
    together: Iterable[Any] = map(options.image, probes)
    arriving: Iterable[list[str]] = _read_paths(from_file, null) if from_file else ()
    is_piped = from_file is not None and (from_file.name == "<stdin>" or not from_file.seekable())
    if not is_piped:
        together, arriving = chain(together, chain.from_iterable(arriving)), ()
    # Each batch is answered in full before the next is waited for.
    batches: Iterable[Iterable[Answer]] = chain(
        [search.answers_together(together, exclude=exclude, **inputs)],
        (search.answers(paths, exclude=exclude, **inputs) for paths in arriving),
    )
    if folders:
        batches = map(PictureWriter(search, annotate, explain, probes).write, batches)
    answers: Iterable[Answer] = chain.from_iterable(batches)
    is_open_ended = "-" in probes or is_piped
    if not (is_open_ended or search.names_jointly) and (quiet or not sys.stdout.isatty()):
        answers = progress(answers, "Identifying", None)

    table = Table(search.searcher.people) if form == "table" and not quiet else None
    columns = [field.name for field in fields(Record)]
    write = None if table or quiet else record_writer(form, columns, tsv_fields=columns[:4])
    sidecars = Sidecars(search.searcher.threshold) if xmp else None
    statuses, named = set(), set()
    for source, record in ((each.source, record) for each in answers for record in each.records):
        statuses.add(record.status)
        named.add(record.person)
        if table:
            table.write(record)
        if write:
            write(record.to_dict())
        if record.error and (quiet or form == "tsv"):
            print_error(f"{record.image}: {record.error}")
        if sidecars and not source.is_live:
            sidecars.add(record)
        if record.person in expected and source.is_live:
            break
    if table:
        table.close()
    if sidecars and not quiet:
        note(sidecars.summary())
    if not statuses:
        note("no image or video was found")
    if expected and not expected & named:
        return options.NOT_MET
    return options.SOME_UNREADABLE if "error" in statuses or (sidecars and sidecars.failed) else 0


def _read_chunk(file: IO[bytes]) -> bytes:
    """Wait for some bytes, and return them without waiting for more."""
    # A signal that comes just before a wait does not end it, so no wait may be long.
    while os.name == "posix" and not select.select([file], [], [], 1)[0]:
        pass
    return os.read(file.fileno(), 65_536)


def _read_paths(file: IO[bytes], null: bool) -> Iterator[list[str]]:
    """Yield the paths of a list in batches, each with those that one read has completed.

    Newlines separate the paths, or NUL does if `null` is set. A batch never waits to be filled,
    because a program that watches a folder keeps its pipe open.
    """
    separator, rest = b"\0" if null else b"\n", b""
    for chunk in chain(iter(lambda: _read_chunk(file), b""), [separator]):
        *lines, rest = (rest + chunk).split(separator)
        if len(rest) > 65_536 or (not null and b"\0" in chunk):
            raise FacerecError(
                f"{file.name} is not a list of paths in UTF-8; if NUL separates them, add -0"
            )
        if not null:
            lines = [line.removeprefix(b"\xef\xbb\xbf").removesuffix(b"\r") for line in lines]
        yield [process.decode_path(line) for line in lines if line.strip()]


class Table:
    """Shows records on a terminal as they come: each path once, and then its faces by number."""

    def __init__(self, people: Sequence[str]) -> None:
        longest = max((cell_len(printable(name)) for name in people), default=0)
        self._name_columns = min(MAX_NAME_COLUMNS, max(6, longest))
        self._columns = max(40, shutil.get_terminal_size().columns)
        self._path: str | None = None
        self._files, self._statuses = 0, Counter[str]()

    def write(self, record: Record) -> None:
        """Print one record, under its path if it is the first of its file."""
        # A stream, which has no count of faces, may report its first face twice.
        if record.image != self._path or (record.face == 1 and record.faces):
            self._path, self._files = record.image, self._files + 1
            print_line(styled(printable(record.image), bold=True))
        self._statuses[record.status] += 1
        number, colour = f"{record.face or '':>{INDENT - 2}}  ", COLOURS.get(record.status)
        if record.status not in ("match", "unknown"):
            words = printable(record.error or "").split()
            head, rest = [styled(record.status, colour)], self._wrap(words, INDENT + 8)
        else:
            name = padded(printable(record.person or ""), self._name_columns)
            score = "" if record.score is None else f"{record.score:.2f}"
            head = [styled(f"{record.status:7}", colour), name, score.rjust(6)]
            rest = self._wrap(_list_remarks(record), INDENT + cell_len(name) + 19)
        print_line((number + "  ".join([*head, next(rest, "")])).rstrip())
        for line in rest:
            print_line(line)

    def _wrap(self, parts: Sequence[str], start: int) -> Iterator[str]:
        """Join `parts` with spaces, and yield them as lines that fit the terminal.

        The first line continues one that is filled up to column `start`. The others are indented.
        """
        line, indent = "", ""
        for part in parts:
            longer = f"{line} {part}" if line else part
            if start + cell_len(longer) >= self._columns and (line or not indent):
                yield indent + line
                start = INDENT + 9
                longer, indent = part, " " * start
            line = longer
        yield indent + line

    def close(self) -> None:
        """Print the totals of files and faces, unless no record was written."""
        if not self._files:
            return
        named, unknown = self._statuses["match"], self._statuses["unknown"]
        parts = [f"{counted(self._files, 'file')}, {counted(named + unknown, 'face')}"]
        parts[0] += f": {named:,} named, {unknown:,} unknown" if named + unknown else ""
        for status, words in (("no_face", "with no face"), ("error", "unreadable")):
            parts += [f"{self._statuses[status]:,} {words}"] * bool(self._statuses[status])
        print_line("\n" + "; ".join(parts))


def _list_remarks(record: Record) -> list[str]:
    """List the remarks that follow a face's score: page, time, reason and other candidates.

    They are split into the pieces between which a line may break.
    """
    remarks = [[f"page {record.page}"]] if record.page else []
    if record.time is not None and record.end is not None:
        remarks.append([f"{format_time(record.time)} to {format_time(record.end)}"])
    if record.reason:
        remarks.append(printable(record.reason).split())
    elif record.source in SOURCES:
        remarks.append([SOURCES[record.source]])
    if len(record.candidates) > 1:
        others = [each for each in record.candidates if each.person != record.person]
        remarks += [[f"{printable(name)} {score:.2f}"] for name, score in others]
    for remark in remarks[:-1]:
        remark[-1] += ","
    return [part for remark in remarks for part in remark]
