"""`facerec remove`: erase people from a model."""

import click

from .. import core
from . import options
from .output import note

OTHER_COPIES = (
    "their faces or names may still be held elsewhere:",
    "  in an index: delete its file, or delete their photos and run `facerec index --prune`",
    "  in sidecars: run `facerec identify PHOTOS --xmp` again, which withdraws our guesses",
    "  in a folder that `facerec group` wrote: delete their subfolder, and index.html",
)


@click.command("remove", short_help="Erase people from a model.")
@click.argument(
    "names", nargs=-1, required=True, metavar="NAME...", shell_complete=options.complete_person
)
@options.model
def command(names: tuple[str, ...], model: str) -> None:
    """Erase people: their names, their faces and all that was learned from them.

    They stay out, even if their folder remains, until `enroll --person` names them.

    \b
    Example:
      facerec remove -m family.facerec "Ada Lovelace"
    """
    note(*core.remove(model, names, workers=options.workers(None)))
    note(f"removed {', '.join(names)} from {model}", *OTHER_COPIES)
