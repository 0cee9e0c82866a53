"""`facerec enroll`: make or update a model, and say what was done and what looks wrong."""

import os
from collections.abc import Iterator
from typing import Any

import click

from .. import core
from ..core.errors import counted
from ..report.text import printable
from . import options
from .output import note, print_error, print_line, with_options
lazy from ..core.gallery.enrolment import Enrolment


@click.command("enroll", short_help="Make or update a model from folders of photos.")
@click.argument("galleries", nargs=-1, type=options.ANY_PATH, metavar="GALLERY...")
@options.model
@options.method("Store this method too, beside auto. Repeatable.", multiple=True)
@click.option("--person", metavar="NAME", help="The arguments are this person's images.")
@click.option(
    "--face",
    type=click.IntRange(1),
    metavar="N",
    help="With --person and one photo: their face, as identify numbers it.",
)
@click.option("--force", is_flag=True, help="With --person: count even unlike or blurred photos.")
@click.option("--from-tags", is_flag=True, help="Take the names from the photos' face tags (XMP).")
@click.option("--prune", is_flag=True, help="Drop the photos that are gone from these galleries.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@options.exclude
@options.index
@options.network
@options.network_input
@options.detector
@options.jobs
@options.scheduler
def command(model: str, jobs: int | None, scheduler: str | None, **arguments: Any) -> int:
    """Make or update a model. A GALLERY has one folder for each person.

    Only new and changed photos are read. An interrupted run resumes. With no
    GALLERY, a model of an earlier release is migrated.

    \b
    Examples:
      facerec enroll people/ -m family.facerec
      facerec enroll --person "Ada Lovelace" ada1.jpg ada2.heic -m family.facerec
      facerec enroll --person Grace party.jpg --face 2 -m family.facerec
      facerec enroll --from-tags Pictures/ -m family.facerec
      facerec enroll people/ -m family.facerec --prune --dry-run
      facerec enroll -m family.facerec --network net.onnx
    """
    if not (arguments["galleries"] or arguments["network"] or os.path.exists(model)):
        raise click.UsageError("Name a GALLERY.")
    summary = core.enroll(model=model, workers=options.workers(jobs, scheduler), **arguments)
    if summary.no_weights:
        note(f"working without the network weights, so only crops do well: {summary.no_weights}")
    note(*summary.notes)
    for path, why in summary.errors.items():
        print_error(f"{path}: {why}")
    for line in _summary_lines(summary, model, arguments["dry_run"]):
        print_line(printable(line))
    if summary.errors:
        return options.SOME_UNREADABLE
    no_photo_counts = arguments["person"] is not None and not (summary.added or summary.unchanged)
    return options.NOT_MET if no_photo_counts else 0


def _summary_lines(summary: Enrolment, model: str, dry_run: bool) -> Iterator[str]:
    """Yield the lines of the summary: first what needs attention, and then the counts."""
    for path, why in summary.skipped.items():
        yield f"skipped {path}: {with_options(why)}"
    for person in summary.left_with_nothing:
        yield f"not enrolled: {person} has no usable photo"
    for person in summary.kept_out:
        yield f"not enrolled: {person} was removed, and comes back only with --person"
    unused = "; no other face is compared with it, unless enrolled with --person and --force"
    for path, person, looks_like, set_aside in summary.misfiled:
        like = f"looks like {looks_like}, not" if looks_like else "does not look like the rest of"
        yield f"misfiled? {path} {like} {person}" + unused * set_aside
    for first, second in summary.lookalikes:
        yield f"same person? {first} and {second} look alike; `facerec rename --merge` joins them"
    if summary.missing:
        yield f"{counted(summary.missing, 'photo')} missing from disk, and kept; --prune drops them"
    if summary.unmounted:
        photos = counted(summary.unmounted, "photo")
        yield f"{photos} out of reach, as if unmounted, and kept even by --prune"
    if summary.upgraded:
        yield "upgraded: the model now uses the network weights"

    always = {
        "added": summary.added,
        "unchanged": summary.unchanged,
        "skipped": len(summary.skipped),
    }
    others = {
        "set aside": summary.set_aside,
        "without tags": summary.untagged,
        "moved": summary.moved,
        "withdrawn": summary.withdrawn,
        "pruned": summary.pruned,
        "unreadable": len(summary.errors),
    }
    counts = ", ".join(
        f"{n:,} {what}" for what, n in (always | others).items() if n or what in always
    )
    holds = f"{counted(summary.people, 'person', 'people')}, {counted(summary.photos, 'photo')}"
    yield f"{model}{' (dry run, unchanged)' * dry_run}: {holds} ({counts})"
