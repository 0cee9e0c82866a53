import click

from . import options
from .output import write_all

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
    from ..core.methods.table import AUTO, TABLE, parse, slot_of

    rows = [{"method": "auto", "kind": "fusion", "use": AUTO, "spec": "auto"}] + [
        {"method": name, "kind": KINDS[slot_of(name)], "use": row.use, "spec": parse(name).spec}
        for name, row in TABLE.items()
    ]
    write_all(form, ("method", "kind", "use", "spec")[: 3 if form == "table" else 4], rows)
