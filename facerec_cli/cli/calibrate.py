"""`facerec calibrate`: fit a network's profile, and show how it does on unseen people."""

from typing import Any

import click

from .. import core
from ..core.errors import counted
from ..report.text import printable
from . import options
from .output import note, print_errors, print_line, table, write_all
lazy from ..core.evaluation.calibrate import Calibration
lazy from ..report.files import check_distinct

# Each has a title, and the two counts whose ratio the row shows.
REPORT_ROWS = (
    ("enrolled people named rightly", "named_rightly", "probes"),
    ("strangers named, at --fpir 0.01", "strangers_named", "strangers"),
    ("pairs of one person accepted", "same_accepted", "same_pairs"),
    ("other pairs accepted, at --fmr 0.001", "different_accepted", "different_pairs"),
)


@click.command("calibrate", short_help="Fit a network's profile on labelled folders.")
@click.argument("galleries", nargs=-1, required=True, type=options.ANY_PATH, metavar="GALLERY...")
@options.network
@options.network_input
@click.option(
    "-o",
    "--output",
    required=True,
    type=options.NEW_FILE,
    metavar="PROFILE",
    help="The file to write, for --network.",
)
@options.form
@options.detector
@options.jobs
@options.scheduler
def command(
    output: str, form: str, jobs: int | None, scheduler: str | None, **settings: Any
) -> int:
    """Learn how a network scores the people of each GALLERY, which has one
    folder for each person. It takes 30 people, and hundreds are better.

    \b
    Examples:
      facerec calibrate lfw/ --network net.onnx -o net.json
      facerec calibrate adults/ children/ -o school.json
    """
    check_distinct({"-o": output})
    result = core.calibrate(output=output, workers=options.workers(jobs, scheduler), **settings)
    print_errors(result.errors)
    for path, why in list(result.skipped.items())[:1]:
        note(f"{counted(len(result.skipped), 'file')} skipped, such as {path}: {why}")
    if form == "table":
        _print_report(result, output)
    else:
        fit = {"people": result.people, "photos": result.photos, "input": result.network_input}
        records = [{"profile": name, **fit, **counts} for name, counts in result.held_out.items()]
        write_all(form, list(records[0]), records)
    return options.SOME_UNREADABLE if result.errors else 0


def _print_report(result: Calibration, output: str) -> None:
    """Print what the profile was fitted on, and a table of its cross-validated rates."""

    fitted_on = f"{counted(result.people, 'person', 'people')}, {counted(result.photos, 'photo')}"
    print_line(
        printable(f"{output}: fitted on {fitted_on}, with input as {result.network_input}") + "\n"
    )
    header = ["on people left out of the fit", *(f"{name} profile" for name in result.held_out)]
    rows, profiles = [], result.held_out.values()
    for title, part, whole in REPORT_ROWS:
        shares = (f"{each[part] / max(1, each[whole]):.2%} of {each[whole]:,}" for each in profiles)
        rows.append([title, *shares])
    table(header, rows, right=header[1:])
