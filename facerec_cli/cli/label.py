"""`facerec label`: say who one face is, or who it is not."""

from typing import Any

import click

from .. import core
from . import options
from .output import note


@click.command("label", short_help="Say who a face is, or who it is not.")
@click.argument("photo", type=options.ANY_PATH)
@click.option(
    "--face",
    type=click.IntRange(1),
    metavar="N",
    help="The face, as identify numbers it. Not needed if there is only one.",
)
@click.option(
    "--as",
    "person",
    metavar="NAME",
    shell_complete=options.complete_person,
    help="This face is NAME, who may be new.",
)
@click.option(
    "--not",
    "not_person",
    metavar="NAME",
    shell_complete=options.complete_person,
    help="This face is not NAME.",
)
@click.option("--ignore", is_flag=True, help="Never name this face.")
@click.option("--clear", is_flag=True, help="Take back what you have said about this face.")
@options.model
@options.index
@options.detector
def command(photo: str, **arguments: Any) -> None:
    """Label one face in a PHOTO, or one appearance in a video.

    Every command then answers as you said, also after the photo is moved or its
    metadata is edited. `identify --annotate` draws the numbers of the faces.

    \b
    Examples:
      facerec label party.jpg --face 2 --as Ada -m family.facerec
      facerec label party.jpg --face 3 --not Ben -m family.facerec
      facerec label poster.jpg --ignore -m family.facerec
    """
    names = arguments["person"], arguments["not_person"]
    if sum(name is not None for name in names) + arguments["ignore"] + arguments["clear"] != 1:
        raise click.UsageError("Give one of --as, --not, --ignore and --clear.")
    done = core.label(options.image(photo), workers=options.workers(None), **arguments)
    if done.person:
        outcome = f"is {done.person}" if names[0] else f"is not {done.person}"
    else:
        outcome = "is ignored" if arguments["ignore"] else "has no label of yours"
    note(*done.notes, f"face {done.face} of {photo} {outcome}")
