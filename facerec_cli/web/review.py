"""Serve the review page: its files, its data as JSON, and its images. `Review` does the work."""

import json
import os
from contextlib import suppress
from importlib.resources import files
from itertools import islice
from typing import Any

from flask import Blueprint, Flask, Response, abort, redirect, request
from flask.typing import ResponseReturnValue

from ..core.errors import FacerecError
from ..core.library.review import Answer, Review, StaleError
from ..report.text import printable
from .server import create_app, key_matches

# The system's own table is not asked, as on Windows it may call JavaScript plain text.
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # the address holds the key
}
FACES_DURING_SCAN = 16
ERRORS_SENT = 20
MOST_SHOWN = 20_000  # groups or faces in one answer
QUICK_SCREENS = ("status", "unnamed", "questions")  # These do not wait for the background naming.

type Json = dict[str, Any]


def create_review_app(review: Review, origin: str, key: str, ticket: str) -> Flask:
    """Make the application that serves a review at ORIGIN/KEY/, and refuses all else.

    ORIGIN/TICKET/ redirects there, but only once. A browser is started with that address, because
    other users of the machine can read a command's arguments.
    """
    app, tickets = create_app(__name__, _render_error), [ticket]

    @app.before_request
    def guard() -> ResponseReturnValue | None:
        """Refuse a request with a wrong host, origin or key. Redirect the one-time ticket."""
        given = request.path.split("/")[1]
        if request.headers.get("Host") != origin.removeprefix("http://"):
            abort(403, "open the address that `facerec review` printed, with its host unchanged")
        is_navigation = (
            request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
        )
        is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        if request.headers.get("Origin", origin) != origin or (is_foreign and not is_navigation):
            abort(403, "another site may not use this page")
        if tickets and key_matches(given, ticket):
            tickets.clear()
            return redirect(f"/{key}/")
        if not key_matches(given, key):
            abort(
                403, "this address lacks the key; open the one that `facerec review` printed last"
            )
        return None

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    app.register_error_handler(StaleError, lambda error: _render_error(409, str(error)))
    app.register_blueprint(_create_routes(review), url_prefix=f"/{key}")
    return app


def _render_error(status: int, message: str) -> ResponseReturnValue:
    """Answer with an error as a sentence: in plain text if HTML was asked for, or else JSON."""
    first_word = message.partition(" ")[0]
    sentence = (message[0].upper() + message[1:] if first_word.isalpha() else message).rstrip(".")
    if request.accept_mimetypes.best == "text/html":
        return Response(f"{printable(sentence)}.\n", status, mimetype="text/plain")
    return {"error": f"{printable(sentence)}."}, status


def _create_routes(review: Review) -> Blueprint:
    """Route the page's files, images, screens and decisions. No request ever gives a path."""
    routes = Blueprint("review", __name__)
    page = {each.name: each for each in (files(__package__) / "page").iterdir()}

    @routes.get("/")
    @routes.get("/<name>")
    def page_file(name: str = "index.html") -> Response:
        media_type = MEDIA_TYPES.get(os.path.splitext(name)[1])
        if name not in page or not media_type:
            abort(404, "there is no such page")
        return Response(page[name].read_bytes(), mimetype=media_type)

    @routes.get("/faces/<int:face>")
    def thumbnail(face: int) -> Response:
        image = review.thumbnail(face)
        return Response(image, mimetype="image/png" if image[1:4] == b"PNG" else "image/jpeg")

    @routes.get("/photos/<int:face>")
    def picture(face: int) -> Response:
        return Response(review.picture(face), mimetype="image/jpeg")

    @routes.get("/api/<name>")
    @routes.get("/api/photos/<int:face>")
    def screen(name: str = "photo", face: int = 0) -> Json:
        """Answer with one screen's data and the status, or with the first scan's progress."""
        if name == "status" and not review.revision:
            faces = review.newest_faces(FACES_DURING_SCAN)
            return {"status": {"scan": review.step._asdict() | {"faces": faces}}}
        with review.viewing(wait=name not in QUICK_SCREENS):
            return _describe_screen(review, name, face) | {"status": _describe_status(review)}

    @routes.post("/api/<action>")
    def decide(action: str) -> Json:
        """Store a decision, which must say which revision its screen showed."""
        match request.get_json():
            case {"revision": int(revision), **decision}:
                with review.deciding(revision):
                    return {"done": _carry_out(review, action, decision)}
        raise FacerecError("the request does not say which revision its screen showed")

    return routes


def _describe_screen(review: Review, name: str, face: int) -> Json:
    """Gather what one screen shows. Only the screen of a photo needs a `face`."""
    screens = review.screens

    def describe(faces: list[int]) -> list[Json]:
        return [{"id": n, "file": printable(os.path.basename(review.path_of(n)))} for n in faces]

    match name:
        case "status":
            return {}
        case "unnamed" | "ignored":
            found, total = screens.groups(_limit("limit"), ignored=name == "ignored")
            groups = [each._asdict() | {"faces": describe(each.faces)} for each in found]
            return {"groups": groups, "total": total}
        case "questions":
            if not screens.questions:
                review.catch_up()  # The last answer may raise new ones.
            questions = [
                each._asdict() | {"faces": describe(each.faces), "settles": each.settles}
                for each in review.screens.next_questions(_names_in_query("skip"))
            ]
            return {"questions": questions}
        case "people":
            return {"people": [each._asdict() for each in screens.people]}
        case "person":
            if (person := _name_in_query()) not in screens.names:
                return {"person": None}
            guessed, confirmed = screens.faces_of(person)
            return {
                "person": {"name": person, "guessed": len(guessed), "confirmed": len(confirmed)},
                "guessed": describe(guessed[: _limit("guessed")]),
                "confirmed": describe(confirmed[: _limit("confirmed")]),
            }
        case "spelling":
            return {"known": review.known_spelling(_name_in_query())}
        case "photo":
            photo = review.photo(face)
            details = {
                "path": printable(photo.path),
                "taken": photo.taken and photo.taken.isoformat(),
                "time": photo.time,
                "faces": [each._asdict() for each in photo.faces],
            }
            return {"photo": describe([face])[0] | photo.size._asdict() | details}
    abort(404, "there is no such screen")


def _describe_status(review: Review) -> Json:
    """Gather what the page's header shows. It is sent with every screen."""
    errors = islice(review.errors.items(), ERRORS_SENT)
    examples = [printable(f"{path}: {why}") for path, why in errors]
    return {
        "revision": review.revision,
        "progress": review.screens.progress._asdict() | {"photos": review.file_count},
        "names": review.screens.names,
        "undo": review.last_decision,
        "unreadable": {"count": len(review.errors), "examples": examples},
    }


def _carry_out(review: Review, action: str, decision: dict[Any, Any]) -> str:
    """Apply the user's decision to the review, and return a sentence on what was done.

    Raises `FacerecError` if the action is unknown, or the decision lacks a field that it needs.
    """
    match action, decision:
        case "name", {"answers": list(answers)}:
            return review.name(*map(_read_answer, answers))
        case "ignore" | "clear", {"faces": list(faces)}:
            return review.ignore(faces) if action == "ignore" else review.clear(faces)
        case "mark", {
            "face": face,
            "box": [int(x), int(y), int(w), int(h)],
            "person": str() | None,
        }:
            return review.mark(face, (x, y, w, h), decision["person"])
        case "rename", {"person": str(person), "to": str(to), "merge": bool(merge)}:
            return review.rename(person, to, merge)
        case "remove", {"person": str(person)}:
            return review.remove(person)
        case "undo", _:
            return review.undo()
    raise FacerecError("the request is not a valid decision")


def _read_answer(fields: object) -> Answer:
    """Parse a request's answer: a person, and the lists `faces` and `others`, both optional."""
    match {"faces": [], "others": []} | fields if isinstance(fields, dict) else None:
        case {"person": str(person), "faces": list(faces), "others": list(others)}:
            return Answer(person, faces, others)
    raise FacerecError("an answer needs a person, and lists of faces")


def _limit(name: str) -> int:
    """Read from the query how many groups or faces to send."""
    return min(max(request.args.get(name, 1, int), 1), MOST_SHOWN)


def _names_in_query(parameter: str) -> list[str]:
    """Read a list of names, which is given as JSON so that they need not be valid Unicode."""
    with suppress(ValueError, RecursionError):
        names = json.loads(request.args.get(parameter, "[]"))
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            return names
    raise FacerecError(f"the address has no valid '{parameter}'")


def _name_in_query() -> str:
    """Read the one name that the query gives."""
    return next(iter(_names_in_query("name")), "")
