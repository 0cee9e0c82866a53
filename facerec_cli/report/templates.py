"""Fill in an HTML page, in which anyone's text stays text."""

from pathlib import Path

import jinja2

from .text import printable


def filled(template: str, **values: object) -> str:
    """`template` names a file in this package."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    source = Path(__file__).with_name(template).read_text("utf-8")
    return environment.from_string(source).render(values)
