"""`facerec info`: describe a model."""

import click

from .. import core
from ..report.text import printable
from . import options
from .output import plain, print_line, write_all
lazy from ..core.vision import runtimes


@click.command("info", short_help="Describe a model.")
@options.model
@options.form
def command(model: str, form: str) -> None:
    """Describe a model: its size, its gallery, its methods, and the runtime that searches it.

    \b
    Example:
      facerec info -m family.facerec --format jsonl
    """
    facts = {**core.info(model), "runtime": runtimes.chosen()}
    if form != "table":
        write_all(form, list(facts), [facts])
        return
    for name, value in facts.items():
        for number, item in enumerate(value if isinstance(value, list) else [value]):
            print_line(f"{'' if number else name:9}{printable(plain(item))}")
