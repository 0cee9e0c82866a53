"""`facerec review`: name the people of a library on a page in the browser."""

import _thread
import signal
import threading
from typing import Any
lazy import webbrowser

import click

from . import options
from .output import note, print_errors, print_line, progress
lazy from ..core.library.review import Review
lazy from ..core.vision import weights
lazy from ..report.files import check_distinct
lazy from ..web.review import create_review_app
lazy from ..web.server import listen, new_key, serve, url_of

LOOPBACK = "127.0.0.1"


@click.command("review", short_help="Name the people in your photos, in the browser.")
@click.argument("photos", nargs=-1, required=True, type=options.ANY_PATH)
@options.model
@options.index
@options.exclude
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on this machine. By default, or with 0, a free one.",
)
@click.option("--no-open", is_flag=True, help="Only print the address; do not start a browser.")
@options.jobs
def command(port: int, no_open: bool, **settings: Any) -> None:
    """Open a page on which you name the people in PHOTOS, answer questions about
    doubtful faces and correct wrong names. Each decision is stored in the model
    at once. The model is made if it is missing. Without --index, the faces are
    kept beside it, in FILE.index. Stop with Ctrl-C.

    \b
    Examples:
      facerec review ~/Pictures -m family.facerec
      facerec review ~/Pictures -m family.facerec --port 8123 --no-open
    """
    check_distinct({"-m": settings["model"], "--index": settings["index"]})
    weights.progress.set(progress)
    listener = listen(LOOPBACK, port)  # the server's thread uses it until the process ends
    with Review(notify=note, **settings) as review:
        origin, key, ticket = url_of(listener), new_key(), new_key()
        failures: list[Exception] = []
        print_line(f"{origin}/{key}/")
        if settings["index"] is None:
            note(f"the faces that are found are kept in {review.index}")
        note("the page is at the address above; stop with Ctrl-C")
        threading.Thread(target=_scan, args=(review, failures), daemon=True).start()
        if not no_open:
            address = f"{origin}/{ticket}/"
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        try:
            serve(create_review_app(review, origin, key, ticket), listener)
        except KeyboardInterrupt:
            if failures:
                raise failures[0] from None
            raise


def _scan(review: Review, failures: list[Exception]) -> None:
    """Scan the photos, and report the unreadable ones.

    If the scan fails, add its error to `failures` and stop the server.
    """
    try:
        review.scan()
    except Exception as error:
        failures.append(error)
        _thread.interrupt_main(signal.SIGTERM)
    print_errors(review.errors)
