"""`facerec verify`: compare two images, and answer in the exit code too."""

from dataclasses import asdict
from typing import Any

import click

from .. import core
from ..report.text import printable
from . import options
from .output import print_error, print_line, record_writer, styled

TSV_FIELDS = ("a", "b", "status", "score", "threshold")
EXIT_CODES = {"same": 0, "error": options.SOME_UNREADABLE}


@click.command("verify", short_help="Say whether two images show the same person.")
@click.argument("a", type=options.ANY_PATH)
@click.argument("b", type=options.ANY_PATH)
@options.fmr
@options.network
@options.form
@options.detector
def command(a: str, b: str, form: str, **settings: Any) -> int:
    """Say whether the main faces of images A and B are the same person's.

    Exits with 0 if they are, with 3 if not or if one shows no face, and with 1
    if one cannot be read. Either may be - for standard input.

    \b
    Examples:
      facerec verify passport.jpg selfie.jpg
      facerec verify badge.png door.jpg --fmr 0.0001 && echo Come in
    """
    if a == b == "-":
        raise click.UsageError("Standard input can be read only once.")
    workers = options.workers(None)
    answer = core.verify(options.image(a), options.image(b), workers=workers, **settings)
    if form != "table":
        record_writer(form, list(asdict(answer)), TSV_FIELDS)(asdict(answer))
    elif answer.score is not None:
        status = styled(answer.status, "green" if answer else "yellow", bold=True)
        print_line(f"{status}  (score {answer.score:.2f}, threshold {answer.threshold:.2f})")
    elif not answer.error:
        blank = [name for name, box in ((a, answer.box_a), (b, answer.box_b)) if not box]
        print_line(f"{styled('no_face', 'yellow', bold=True)}  ({printable(', '.join(blank))})")
    if answer.error and form in ("table", "tsv"):
        print_error(answer.error)
    return EXIT_CODES.get(answer.status, options.NOT_MET)
