"""Run a command, and turn whatever stops it into one line and an exit code."""

import gc
import os
import sys
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

import click

from .. import __version__
from ..core.errors import FacerecError
from . import process
from .output import print_error

COMMANDS = (
    "enroll",
    "identify",
    "evaluate",
    "review",
    "find",
    "label",
    "group",
    "serve",
    "index",
    "verify",
    "embed",
    "calibrate",
    "people",
    "rename",
    "remove",
    "info",
    "methods",
)
PIPE_CLOSED = 141
# `--help` lists these apart, except in the commands whose very subject they are.
EXPERT_OPTIONS = {
    "--alone": (),
    "--closed-set": ("evaluate",),
    "--detector": (),
    "--jobs": (),
    "--method": ("evaluate",),
    "--network": ("calibrate",),
    "--network-input": (),
    "--plugin": (),
    "--scheduler": (),
}


def _format_options(command: click.Command, ctx: click.Context, page: click.HelpFormatter) -> None:
    """Write a command's options in two sections: for everyone, and for experts."""
    sections: dict[str, list[tuple[str, str]]] = {"Options": [], "Options for experts": []}
    for option in command.get_params(ctx):
        if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
            flags = EXPERT_OPTIONS.keys() & option.opts
            is_expert = any(command.name not in EXPERT_OPTIONS[flag] for flag in flags)
            sections["Options for experts" if is_expert else "Options"].append(row)
    for title, rows in sections.items():
        if rows:
            with page.section(title):
                page.write_dl(rows)


class Commands(click.Group):
    """The group of all commands, which imports only the one that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command = import_module(f".{cmd_name}", __package__).command
        command.format_options = partial(_format_options, command)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        """Catch Ctrl-C and a closed pipe before click, which would print or exit with 1."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as stop:
            return process.exit_status(stop)
        except BrokenPipeError:
            return PIPE_CLOSED


@click.group("facerec", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="facerec %(version)s")
def facerec() -> None:
    """Name the faces in photos and video, and say "unknown" for strangers.

    \b
    Examples:
      facerec enroll people/ -m family.facerec
      facerec identify holiday/ -m family.facerec
      facerec evaluate people/
    """
    process.silence_decoders()


def run() -> int:
    """Run the command that the arguments name, and return its exit status.

    An error is printed as one line, and gives the status 2.
    """
    try:
        process.guard_closed_streams()
        arguments = process.expand_wildcards(sys.argv[1:]) if os.name == "nt" else sys.argv[1:]
        status = facerec.main(arguments, "facerec", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "facerec"
        print_error(f"{' '.join(error.format_message().split())} See `{path} --help`.")
    except FacerecError as error:
        print_error(str(error))
    except click.Abort as abort:
        return process.exit_status(abort.__cause__)
    except OSError as error:
        if process.is_closed_pipe(error):
            return PIPE_CLOSED
        print_error(f"{error.filename or 'output'}: {(error.strerror or str(error)).lower()}")
    except MemoryError:
        print_error("out of memory; try fewer --jobs")
    except Exception as error:
        if os.environ.get("FACEREC_DEBUG"):
            raise
        unexpected = f"unexpected {type(error).__name__}: {error}; FACEREC_DEBUG=1 shows where"
        print_error(process.opencv_remedy(error) or unexpected)
    return 2


def main() -> NoReturn:
    """Configure the libraries before they load, run the command, and exit at once."""
    # Our own threads fill the cores; more inside each library would only contend.
    for pool in (
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "OPENCV_FOR_THREADS_NUM",
    ):
        os.environ[pool] = "1"
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    # Blocks this large go back to the system when freed; smaller ones stay with their thread.
    os.environ.setdefault("PILLOW_BLOCK_SIZE", "64m")
    gc.set_threshold(50_000)  # Imports make many objects and no garbage.
    try:
        process.handle_stop_signals()
        status = run()
        if status > 128:
            gc.collect()  # Generators that were interrupted still have to clean up.
    except KeyboardInterrupt as stop:
        status = process.exit_status(stop)
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(status)  # Do not wait for teardown, or for a thread that reads standard input.
