"""The HTTP API of `facerec serve`: the model that its requests share, and its own endpoints."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import IO, Any, NamedTuple

from flask import Flask, abort, jsonify, request
from flask.typing import ResponseReturnValue

from .. import __version__, core
from ..core.errors import BusyError, FacerecError, UnreadableError
from ..core.gallery.labelling import extractor_for
from ..core.inputs.decoders import open_pages
from ..core.inputs.sources import Source
from ..core.scoring.decision import NO_FACE, UNKNOWN, Record
from ..core.storage.database import check_path, is_blank
from ..core.storage.model import MODEL
from ..core.vision.extractor import extract_photo
from .server import ErrorRenderer, create_app, key_matches

UPLOAD_NAME = "<upload>"  # what a record has in place of a path


class FoundFace(NamedTuple):
    """A record, and the detector's confidence in its face."""

    record: Record
    confidence: float


class ServedModel:
    """A model that many requests share. It may hold nobody, or not exist yet.

    `options` are those of `Search`. A model that exists is checked and loaded at once.
    """

    def __init__(self, path: str, workers: core.Workers, **options: Any) -> None:
        check_path(path, MODEL)
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise FacerecError(f"{path}: its folder does not exist; name another `model`")
        self.path, self.workers, self._options = path, workers, options
        # Decoding on a few fixed threads bounds the memory, however many requests are waiting.
        self._pool = ThreadPoolExecutor(workers.jobs)
        self._opening, self._changing = threading.Lock(), threading.Lock()
        self._has_existed = False
        self._search: core.Search | None = None
        if self._read_people():
            self._open_search()

    def people(self) -> dict[str, int]:
        """Count each person's photos. Raise `BusyError` while the model cannot be read."""
        try:
            return self._read_people()
        except FacerecError as error:  # it is not the request that is at fault
            raise BusyError(str(error)) from None

    def _read_people(self) -> dict[str, int]:
        """Count each person's photos. A missing model counts as empty only if it never existed."""
        if not self._has_existed and is_blank(self.path):
            return {}
        self._has_existed = True
        return core.people(self.path)

    def change[R](self, work: Callable[[], R]) -> R:
        """Run `work`, which changes the model, after any other change, and return its result.

        It runs on a thread of the search pool, as another thread would load its own network.
        """
        with self._changing:
            return self._pool.submit(work).result()

    def identify(self, image: IO[bytes]) -> list[FoundFace]:
        """Search one image. Raise `UnreadableError` for anything else, a video included."""
        return self._pool.submit(lambda: self._identify(image.read())).result()

    def _identify(self, content: bytes, is_retry: bool = False) -> list[FoundFace]:
        """Search an image, or only detect its faces if nobody is enrolled."""
        open_pages(content)  # This reads only the header, and refuses what is not an image.
        source = Source(UPLOAD_NAME, content, listed=True)
        try:
            answers = list(self._open_search().answers(source))
        except FacerecError as error:
            if not self.people():
                return self.detect(content)
            if not is_retry:  # the first person may have been enrolled just now
                return self._identify(content, is_retry=True)
            raise BusyError(str(error)) from None
        found = []
        for answer in answers:
            confidences: dict[object, float] = {
                f.box: f.confidence for f in answer.faces if not f.whole
            }
            for record in answer.records:
                if record.error:
                    raise UnreadableError(record.error)
                found.append(FoundFace(record, confidences.get(record.box, 1.0)))
        return found

    def _open_search(self) -> core.Search:
        """Return the shared `Search`, which is opened on the first call."""
        with self._opening:
            if not self._search:
                self._search = core.Search(self.path, workers=self.workers, **self._options)
                self._has_existed = True
            return self._search

    def detect(self, content: bytes) -> list[FoundFace]:
        """Find the faces on an image's first page, and report them all as `unknown`.

        The gallery is not consulted. An image with no face gives one `no_face` record.
        """
        photo = extract_photo(Source(UPLOAD_NAME, content), extractor_for(self.path))
        if photo.error:
            raise photo.error
        faces, size = photo.pages[0].faces, photo.pages[0].size[::-1]
        blank = Record(UPLOAD_NAME, NO_FACE, method="auto", faces=len(faces), size=size)
        found = []
        for number, face in enumerate(faces, 1):
            record = replace(blank, status=UNKNOWN, box=face.box, face=number, source="model")
            if face.image_landmarks is not None:
                points = face.image_landmarks.astype(float).round(1).tolist()
                record.landmarks = [(x, y) for x, y in points]
            found.append(FoundFace(record, 1.0 if face.whole else face.confidence))
        return found or [FoundFace(blank, 0.0)]


def create_api(model: ServedModel, key: str, render_error: ErrorRenderer) -> Flask:
    """Make the application. Every request to it needs `key` in the header x-api-key."""
    app = create_app(__name__, render_error)
    app.url_map.merge_slashes = False  # or a path with an empty name would be redirected

    @app.before_request
    def require_key() -> None:
        if not key_matches(request.headers.get("x-api-key"), key):
            abort(401, "send the server's key in the header x-api-key")

    @app.get("/api/health")
    def health() -> ResponseReturnValue:
        return jsonify(status="ok", people=len(model.people()), version=__version__)

    @app.post("/api/identify")
    def identify() -> ResponseReturnValue:
        is_form = request.mimetype == "multipart/form-data"
        if is_form and "file" not in request.files:
            abort(400, "send the image as the body, or in a form's field named file")
        image = request.files["file"].stream if is_form else request.stream
        return jsonify([face.record.to_dict() for face in model.identify(image)])

    return app
