"""The web layer under `review` and `serve`: the port, the key, limits, errors and a clean stop."""

import errno
import hmac
import json
import logging
import secrets
import socket
import threading
from collections.abc import Callable, Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, Response, jsonify
from flask.typing import ResponseReturnValue
from waitress.server import create_server
from werkzeug.exceptions import HTTPException
from werkzeug.wsgi import ClosingIterator

from ..core.errors import BusyError, FacerecError, NotFoundError

MAX_BODY_BYTES = 32 * 2**20
MAX_REQUESTS = 128  # This many may be running or waiting, and any more are refused.
SPARE_THREADS = 4  # These threads stay free to send the refusals.
MAX_CONNECTIONS = 400  # Windows can watch at most 512 sockets
STOP_SECONDS = 10  # how long a stop waits for the requests that were accepted

type ErrorRenderer = Callable[[int, str], ResponseReturnValue]


def new_key() -> str:
    """Make a random key that is safe in an address and in a header."""
    return secrets.token_hex(16)


def key_matches(given: str | None, key: str) -> bool:
    """Compare a request's key with the server's, in constant time."""
    return hmac.compare_digest((given or "").encode(errors="replace"), key.encode())


def json_error(status: int, message: str) -> ResponseReturnValue:
    """Answer with an error as a JSON object."""
    return jsonify(error=message), status


def create_app(import_name: str, render_error: ErrorRenderer = json_error) -> Flask:
    """Make a Flask application with no routes, which turns the library's errors into statuses.

    `NotFoundError` gives 404, `BusyError` 503 and any other `FacerecError` 400. `render_error`
    makes the response from the status and the message, for Flask's own errors too.
    """
    app = Flask(import_name, static_folder=None)
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @app.errorhandler(FacerecError)
    def library_error(error: FacerecError) -> ResponseReturnValue:
        statuses = {NotFoundError: 404, BusyError: 503}
        status = next((code for kind, code in statuses.items() if isinstance(error, kind)), 400)
        return render_error(status, str(error))

    @app.errorhandler(HTTPException)
    def http_error(error: HTTPException) -> ResponseReturnValue:
        return render_error(error.code or 400, error.description or error.name)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers.setdefault("Cache-Control", "no-store")
        if response.status_code == 503:
            response.headers["Retry-After"] = "1"
        return response

    return app


def listen(host: str, port: int) -> socket.socket:
    """Bind a port, or a free one if `port` is 0. Connections wait until `serve` is called."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES):
            raise FacerecError(
                f"port {port} is in use or reserved; stop the other program, or pass another `port`"
            ) from None
        raise FacerecError(
            f"cannot listen on '{host}'; pass an address of this machine as `host`"
        ) from None


def url_of(listener: socket.socket) -> str:
    """Return the address of a bound port, such as http://127.0.0.1:8000, with no final slash."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(app: WSGIApplication, listener: socket.socket) -> None:
    """Answer requests, each on a thread, until a `KeyboardInterrupt` reaches the calling thread.

    The requests that were accepted are finished before the interrupt is raised again. The command
    line turns SIGTERM into such an interrupt.
    """
    logging.getLogger("waitress").setLevel(logging.ERROR)  # it warns of every queue and hang-up
    gate = _Gate(app)
    server = create_server(
        gate,
        sockets=[listener],
        threads=MAX_REQUESTS + SPARE_THREADS,
        connection_limit=MAX_CONNECTIONS,
        max_request_body_size=MAX_BODY_BYTES + 1,  # the smallest size that it refuses
        recv_bytes=2**18,
        ident="facerec",
    )
    # Waitress drops its requests when it is interrupted, so it runs on a thread of its own.
    loop = threading.Thread(target=server.run, daemon=True)
    loop.start()
    try:
        while loop.is_alive():
            loop.join(0.5)  # on Windows, a wait with no timeout would ignore Ctrl-C
    finally:
        gate.close()


class _Gate:
    """Counts the requests in progress, and refuses more once it is full or closed."""

    def __init__(self, app: WSGIApplication) -> None:
        self._app, self._changed = app, threading.Condition()
        self._requests, self._is_open = 0, True

    def __call__(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        with self._changed:
            admitted = self._is_open and self._requests < MAX_REQUESTS
            self._requests += admitted
        if not admitted:
            cause = "the server is busy or stopping; try again shortly"
            body = json.dumps({"error": cause, "message": cause})  # CompreFace calls it a message
            refusal = Response(body, 503, {"Retry-After": "1"}, mimetype="application/json")
            return refusal(environ, start)
        try:
            return ClosingIterator(self._app(environ, start), self._leave)
        except BaseException:
            self._leave()
            raise

    def _leave(self) -> None:
        """Count a request as finished. Its response has been written by now."""
        with self._changed:
            self._requests -= 1
            self._changed.notify_all()

    def close(self) -> None:
        """Refuse new requests, and wait up to `STOP_SECONDS` for those in progress."""
        with self._changed:
            self._is_open = False
            self._changed.wait_for(lambda: not self._requests, STOP_SECONDS)
