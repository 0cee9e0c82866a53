"""`facerec embed`: print each face's vector, or save them all as NumPy arrays."""

import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import fields
from typing import IO, Any

import click
lazy import numpy as np

from ..core.errors import counted
from ..report.text import printable
from . import options
from .output import note, print_error, print_line, progress, record_writer, styled
lazy from ..core.search.embed import Embedding, embedding_extractor, embeddings
lazy from ..report.files import replacing

TSV_FIELDS = ("image", "status", "face", "embedding")


@click.command("embed", short_help="Give each face's vector.")
@click.argument("photos", nargs=-1, required=True, type=options.ANY_PATH, metavar="PHOTO...")
@options.faces
@options.network
@options.network_input
@options.form
@click.option(
    "-o",
    "--output",
    type=options.NEW_FILE,
    metavar="FILE.npz",
    help="Write NumPy arrays. Records are then printed only with --format.",
)
@options.detector
@options.jobs
@options.scheduler
def command(
    photos: tuple[str, ...],
    faces: str,
    form: str,
    output: str | None,
    jobs: int | None,
    scheduler: str | None,
    **settings: Any,
) -> int:
    """Give a unit vector for each face in each PHOTO: an image, a folder, or -
    for standard input. The dot product of two is their similarity.

    \b
    Examples:
      facerec embed ada.jpg --faces main --format jsonl
      facerec embed holiday/ -o faces.npz
    """
    if output and not output.lower().endswith(".npz"):
        raise click.UsageError("-o takes a name that ends in .npz; for text, use --format.")
    workers = options.workers(jobs, scheduler)
    extractor = embedding_extractor(main_only=faces == "main", notify=note, **settings)
    with replacing(output, "PK") if output else nullcontext() as archive:
        write = _writer(form) if options.is_given("form") or not output else None
        records: Iterable[Embedding]
        records = embeddings(map(options.image, photos), extractor, workers)
        if not (write and sys.stdout.isatty()):
            records = progress(records, "Embedding", None)
        statuses, kept = set(), []
        for record in records:
            statuses.add(record.status)
            if write:
                write(record)
            if record.error and (not write or form == "tsv"):
                print_error(f"{record.image}: {record.error}")
            if archive and record.embedding is not None:
                kept.append(record)
        if archive:
            _save(archive.buffer, kept)  # type: ignore[attr-defined]
    if not statuses:
        note("no image was found")
    if output:
        note(f"{output}: {counted(len(kept), 'face')}")
    return options.SOME_UNREADABLE if "error" in statuses else 0


def _writer(form: str) -> Callable[[Embedding], None]:
    """Return a function that prints one record. For a table or CSV, print the header now."""
    if form == "table":
        print_line(
            styled(f"status   face  {'embedding (--format gives it all)':35}  image", bold=True)
        )
        return _print_table_row
    write_row = record_writer(form, [field.name for field in fields(Embedding)], TSV_FIELDS)

    def write(record: Embedding) -> None:
        vector = None if record.embedding is None else record.embedding.astype(float).round(7)
        row = {**vars(record), "embedding": None if vector is None else vector.tolist()}
        if record.page is None:
            del row["page"]
        write_row(row)

    return write


def _print_table_row(record: Embedding) -> None:
    """Print a record for a terminal, with only the first numbers of its vector."""
    start = ""
    if record.embedding is not None:
        start = " ".join(f"{value:7.4f}" for value in record.embedding[:4]) + " ..."
    about = record.image + (f"  ({record.error})" if record.error else "")
    print_line(f"{record.status:7}  {record.face or '':>4}  {start:35}  {printable(about)}")


def _save(file: IO[bytes], records: list[Embedding]) -> None:
    """Write the records as an .npz file with one row for each face, which loads without pickle."""
    no_landmarks = np.full((5, 2), np.nan)
    np.savez(
        file,
        embedding=np.array([r.embedding for r in records] or np.zeros((0, 0)), np.float32),
        image=np.array([r.image for r in records], str),
        face=np.array([r.face for r in records], int),
        page=np.array([r.page or 1 for r in records], int),
        box=np.array([r.box for r in records], int).reshape(-1, 4),
        size=np.array([r.size for r in records], int).reshape(-1, 2),
        landmarks=np.array([r.landmarks or no_landmarks for r in records], float).reshape(-1, 5, 2),
    )
