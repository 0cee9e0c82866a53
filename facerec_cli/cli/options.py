"""The options and exit codes that several commands share."""

import sys
from collections.abc import Callable
from typing import Any

import click

from .output import progress
lazy from .. import core
lazy from ..core.inputs.sources import Source
lazy from ..core.methods.table import TABLE
lazy from ..core.parallel.dask import DaskWorkers
lazy from ..core.parallel.threads import Workers
lazy from ..core.vision import weights

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

SOME_UNREADABLE, NOT_MET = 1, 3  # exit codes
ANY_PATH = click.Path(readable=False, allow_dash=True)
NEW_FILE = click.Path(dir_okay=False, readable=False)
FOLDER = click.Path(file_okay=False, readable=False)


def _complete_method(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    """List the shell completions of the last stage of a SPEC."""
    head, plus, last = typed.rpartition("+")
    names = TABLE if plus else ["auto", "all", *TABLE]
    return [head + plus + name for name in names if name.startswith(last)]


def complete_person(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    """List the enrolled names that start with what was typed, for shell completion."""
    try:
        return [name for name in core.people(ctx.params["model"] or "") if name.startswith(typed)]
    except core.FacerecError:
        return []


def method(help: str, name: str = "methods", **settings: Any) -> Decorator:
    """Make the option `--method`, which fills the parameter `name`."""
    return click.option(
        "--method", name, metavar="SPEC", help=help, shell_complete=_complete_method, **settings
    )


model = click.option(
    "-m",
    "--model",
    required=True,
    envvar="FACEREC_MODEL",
    show_envvar=True,
    type=ANY_PATH,
    metavar="FILE",
    help="The model file.",
)


def format_option(*more: str) -> Decorator:
    """Make the option `--format`, with the usual choices and `more`."""
    return click.option(
        "--format",
        "form",
        type=click.Choice(["table", "tsv", "csv", "jsonl", *more]),
        default=lambda: "table" if sys.stdout.isatty() else "tsv",
        help="By default table on a terminal, and tsv in a pipe.",
    )


form = format_option()
fpir = click.option(
    "--fpir",
    type=float,
    default=0.01,
    show_default=True,
    metavar="SHARE",
    help="The most strangers that may get a name.",
)
closed_set = click.option("--closed-set", is_flag=True, help="Always name the best person.")
faces = click.option(
    "--faces",
    type=click.Choice(["all", "main"]),
    default="all",
    show_default=True,
    help="Every face in an image, or only its subject.",
)
detector = click.option(
    "--detector",
    type=click.Choice(["auto", "yunet", "haar", "none"]),
    default="auto",
    show_default=True,
    help="How to find faces. With none, every image is a crop.",
)
index = click.option(
    "--index",
    envvar="FACEREC_INDEX",
    show_envvar=True,
    type=ANY_PATH,
    metavar="FILE",
    help="Keep the faces found in this file, so that only new photos are read next time.",
)
exclude = click.option(
    "--exclude",
    multiple=True,
    metavar="GLOB",
    help="Leave out files and folders whose path ends like this, such as '*.gif'. Repeatable.",
)
jobs = click.option(
    "-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Cores to use; all by default."
)
scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run on this Dask cluster. Images and faces travel to it.",
)

fmr = click.option(
    "--fmr",
    type=float,
    default=0.001,
    show_default=True,
    metavar="SHARE",
    help="The most pairs of different people that may be called the same.",
)
network = click.option(
    "--network",
    type=ANY_PATH,
    metavar="FILE",
    help="Your own ONNX face network, a profile from calibrate, or sface for the default.",
)
network_input = click.option(
    "--network-input",
    metavar="ORDER,SCALE",
    help="What that network takes, such as rgb,-1..1 or bgr,0..255. By default it is found out.",
)


def is_given(name: str) -> bool:
    """Tell whether the user typed this parameter of the running command."""
    source = click.get_current_context().get_parameter_source(name)
    return source == click.core.ParameterSource.COMMANDLINE


def image(name: str) -> str | Source:
    """Return a path argument unchanged, or a `Source` for standard input if it is "-"."""
    return Source(name, file=sys.stdin.buffer) if name == "-" else name


def workers(jobs: int | None, scheduler: str | None = None) -> Workers:
    """Make a thread pool, or connect to the Dask `scheduler`, until the command ends.

    This also turns on progress bars for long steps and for downloads of the weights.
    """
    weights.progress.set(progress)
    pool = DaskWorkers(scheduler, jobs, progress) if scheduler else Workers(jobs, progress)
    click.get_current_context().call_on_close(pool.close)
    return pool
