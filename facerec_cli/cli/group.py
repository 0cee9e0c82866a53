"""`facerec group`: sort faces into folders, and write their contact sheets."""

import os
from typing import Any

import click

from .. import core
from ..core.errors import counted
from ..report.text import printable
from . import options
from .output import note, print_errors, print_line
lazy from ..core.library.grouping import LOG, Grouping
lazy from ..report import files, sheets


@click.command("group", short_help="Sort unlabelled photos into a folder for each person.")
@click.argument("photos", nargs=-1, required=True, type=options.ANY_PATH)
@click.option(
    "-o", "--output", required=True, type=options.ANY_PATH, metavar="DIR", help="Where to write."
)
@click.option("--unknown", is_flag=True, help="Only the people whom the model does not name.")
@click.option(
    "-m",
    "--model",
    envvar="FACEREC_MODEL",
    show_envvar=True,
    type=options.ANY_PATH,
    metavar="FILE",
    help="The model file, for --unknown.",
)
@click.option(
    "--min-faces",
    type=click.IntRange(1),
    default=2,
    show_default=True,
    metavar="N",
    help="Smaller groups are counted, not written.",
)
@options.exclude
@options.index
@options.faces
@options.detector
@options.jobs
def command(
    output: str, unknown: bool, model: str | None, faces: str, jobs: int | None, **settings: Any
) -> int:
    """Write each face in PHOTOS as a crop into DIR/person-001/, person-002/ and
    so on, the largest group first, and show them all in DIR/index.html. Rename
    the folders, then enroll them. A later run adds to DIR.

    \b
    Examples:
      facerec group ~/Pictures -o people/
      facerec group ~/Pictures -o people/ --unknown -m family.facerec
    """
    if unknown and model is None:
        raise click.UsageError("--unknown needs a model; name one with -m.")
    if not unknown and options.is_given("model"):
        raise click.UsageError("-m is for --unknown; add that to leave out the model's people.")
    page, index = os.path.join(output, "index.html"), settings["index"]
    log = os.path.join(output, LOG)
    files.check_distinct({"--index": index, "-o": output, "its page": page, "its log": log})
    files.check_replaceable(page, sheets.BEGINNING)
    result = core.group(
        folder=output,
        unknown_to=model if unknown else None,
        main_only=faces == "main",
        workers=options.workers(jobs),
        notify=note,
        **settings,
    )
    remarks = _describe_left_out(result, settings["min_faces"])
    with files.replacing(page, sheets.BEGINNING) as file:
        file.write(sheets.render(result.groups, remarks))
    print_errors(result.errors)
    written = f"{counted(sum(result.sizes), 'face')} in {counted(len(result.sizes), 'group')}"
    joined = f", and {result.joined:,} added to earlier groups" if result.joined else ""
    for line in (f"{output}: {written}{joined}", *remarks, f"Contact sheets: {page}"):
        print_line(printable(line))
    return options.SOME_UNREADABLE if result.errors else 0


def _describe_left_out(result: Grouping, min_faces: int) -> list[str]:
    """Say in one line which faces were not written, or nothing if all were."""
    small = f"in {counted(len(result.too_small), 'group')} below --min-faces {min_faces}"
    reasons = (
        (sum(result.too_small), "face", small),
        (result.enrolled, "face", "of enrolled people"),
        (result.earlier, "face", "grouped before"),
        (result.named, "face", "of people whose folders you have named"),
        (result.copies, "face", "in copies of other photos"),
        (result.no_face, "file", "with no face"),
    )
    parts = [f"{counted(number, noun)} {why}" for number, noun, why in reasons if number]
    return [f"Left out: {'; '.join(parts)}"] if parts else []
