"""`facerec people`: list the people in a model."""

import click

from .. import core
from . import options
from .output import write_all


@click.command("people", short_help="List the people in a model.")
@options.model
@options.form
def command(model: str, form: str) -> None:
    """List the people in a model, and how many photos each has.

    \b
    Example:
      facerec people -m family.facerec
    """
    rows = ({"person": name, "photos": count} for name, count in core.people(model).items())
    write_all(form, ("person", "photos"), rows, right=["photos"])
