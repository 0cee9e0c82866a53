"""`facerec methods`: list the stages that a SPEC can name."""

import click

from . import options
from .output import write_all

DEFAULT_USE = "The default: a network and three regressions, fused"
KINDS = ("features", "projection", "classifier")


@click.command("methods", short_help="List the methods, and when to use each.")
@options.form
def command(form: str) -> None:
    """List the names that a SPEC is made of, and when to use each.

    A SPEC is [FEATURES+][PROJECTION+]METHOD[:key=value,...]. Every format but
    table also gives each method's full SPEC, with all its settings.

    \b
    Examples of a SPEC:
      lrc    lrc:size=30x25    lbp+src    learned+pca+lrc    pca:metric=cosine
    """
    from ..core.methods.lookup import DEFAULT, parse
    from ..core.methods.table import TABLE, slot_of

    rows = [
        {"method": DEFAULT.name, "kind": "fusion", "use": DEFAULT_USE, "spec": DEFAULT.spec}
    ] + [
        {"method": name, "kind": KINDS[slot_of(name)], "use": row.use, "spec": parse(name).spec}
        for name, row in TABLE.items()
    ]
    write_all(form, ("method", "kind", "use", "spec")[: 3 if form == "table" else 4], rows)
