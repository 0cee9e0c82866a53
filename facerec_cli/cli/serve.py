"""`facerec serve`: answer HTTP requests from home automation."""

import os
from typing import Any

import click

from . import options
from .output import note, print_line
lazy from ..web import compreface, server
lazy from ..web.api import ServedModel, create_api


@click.command("serve", short_help="Answer HTTP requests, also as CompreFace does.")
@options.model
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="Where to listen. Use 0.0.0.0 to be reached from other machines.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    metavar="N",
    help="With 0, a free port is picked.",
)
@options.fpir
@options.index
@options.jobs
def command(model: str, host: str, port: int, jobs: int | None, **settings: Any) -> None:
    """Name the faces in images that are sent over HTTP. Double Take and other
    clients of CompreFace can use it too.

    Every request needs the key in its header x-api-key. The key is taken from
    FACEREC_API_KEY, or else a new one is made and printed.

    \b
    Example:
      facerec serve -m family.facerec
      curl -H "x-api-key: $KEY" -F file=@door.jpg localhost:8000/api/identify
    """
    given_key = os.environ.get("FACEREC_API_KEY", "").strip()
    if not (given_key.isascii() and given_key.isprintable()):
        raise click.UsageError("FACEREC_API_KEY must be printable ASCII, to fit in a header.")
    key = given_key or server.new_key()
    with server.listen(host, port) as listener:
        served = ServedModel(model, options.workers(jobs), notify=note, **settings)
        if not served.people():
            note(f"{model} holds nobody yet, so every face is unknown until people are enrolled")
        print_line(server.url_of(listener))
        if not given_key:
            print_line(f"x-api-key: {key}")
        app = create_api(served, key, compreface.render_error)
        app.register_blueprint(compreface.create_blueprint(served))
        server.serve(app, listener)
