"""`facerec rename`: rename a person, or join two."""

import click

from .. import core
from . import options
from .output import note


@click.command("rename", short_help="Rename a person, or join two.")
@click.argument("old", shell_complete=options.complete_person)
@click.argument("new")
@options.model
@click.option("--merge", is_flag=True, help="Join OLD to NEW, if NEW is already enrolled.")
def command(old: str, new: str, model: str, merge: bool) -> None:
    """Rename a person. The new name stays, even if their folder keeps the old one.

    \b
    Example:
      facerec rename -m family.facerec ada "Ada Lovelace"
    """
    note(*core.rename(model, old, new, merge=merge))
    note(f"{old} is now {new}")
