"""`facerec find`: print the paths of the files that show some people."""

import os
import sys
from typing import Any

import click

from .. import core
from ..report.text import printable
from . import options
from .output import note, print_error

DAY = click.DateTime(["%Y-%m-%d", "%Y-%m", "%Y"])


@click.command("find", short_help="List the photos and videos that show some people.")
@click.argument(
    "names", nargs=-1, required=True, metavar="NAME...", shell_complete=options.complete_person
)
@click.option(
    "--in",
    "photos",
    multiple=True,
    required=True,
    type=options.ANY_PATH,
    metavar="PHOTOS",
    help="A folder or a file to search. Repeatable.",
)
@options.model
@click.option("--any", "any_of", is_flag=True, help="One of the people is enough.")
@click.option(
    "--without",
    multiple=True,
    metavar="NAME",
    shell_complete=options.complete_person,
    help="Leave out the files in which NAME is named. Repeatable.",
)
@click.option(
    "--after",
    type=DAY,
    metavar="DATE",
    help="Only those taken on or after 2019, 2019-07 or 2019-07-21.",
)
@click.option("--before", type=DAY, metavar="DATE", help="Only those taken before DATE begins.")
@click.option(
    "--alone", is_flag=True, help="Judge each face by itself, and print each path at once."
)
@click.option("-0", "--null", is_flag=True, help="End each path with NUL, for xargs -0.")
@options.exclude
@options.index
@options.fpir
@options.detector
@options.jobs
@options.scheduler
def command(null: bool, jobs: int | None, scheduler: str | None, **settings: Any) -> int:
    """Print the path of each photo or video that shows every NAME. Exit with 3
    if there is none.

    \b
    Examples:
      facerec find Ada Bob --in ~/Pictures -m family.facerec --index pictures.index
      facerec find Ada --after 2019 --before 2020-07 --in ~/Pictures -m family.facerec
      facerec find Ada --without Bob --in ~/Pictures -m family.facerec -0 | xargs -0 ls -l
    """
    workers, found, failed = options.workers(jobs, scheduler), False, False
    if sys.stdout.isatty() and settings["alone"]:  # a bar would be drawn over the paths
        workers.progress = lambda results, title, total: results
    for path, error in core.find(workers=workers, notify=note, **settings):
        if error:
            print_error(f"{path}: {error}")
        else:
            line = os.fsencode(path) + b"\0" if null else printable(path).encode() + b"\n"
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
        found, failed = found or not error, failed or bool(error)
    return options.NOT_MET if not found else options.SOME_UNREADABLE if failed else 0
