"""The part of CompreFace's recognition API that Double Take and CompreFace's SDK use.

Paths, fields, statuses and error codes follow CompreFace. docs/server.md lists the differences.
"""

import base64
import hashlib
import json
import math
import unicodedata
from collections.abc import Callable
from contextvars import copy_context
from enum import IntEnum
from functools import partial
from io import BytesIO
from typing import IO, Any, NoReturn

from flask import Blueprint, abort, jsonify, make_response, request
from flask.typing import ResponseReturnValue

from .. import core
from ..core.errors import UnreadableError
from ..core.gallery.people import EnrolledFace, delete_faces, enrolled_faces
from ..core.inputs.labels import clean_name, enrolled_spelling
from ..core.scoring.decision import Record
from .api import FoundFace, ServedModel
from .server import json_error

PREFIX = "/api/v1/recognition"
LEAST_SIMILARITY = 0.9  # of a match; clients compare the similarity with a threshold of their own
SIMILARITY_SCALE = 10.0  # nats above the threshold that bring a similarity 63% of the way to 1
LONGEST_NAME = 255  # characters
MOST_EMPTY_SUBJECTS = 10_000


class Code(IntEnum):
    """CompreFace's error codes."""

    UNDEFINED = 0
    MODEL_NOT_FOUND = 10
    MISSING_HEADER = 20
    UNREADABLE_FILE = 21
    INVALID_VALUE = 26
    NO_FACE = 28
    TOO_MANY_FACES = 31
    MISSING_PARAMETER = 33
    MISSING_FILE = 34
    SUBJECT_NOT_FOUND = 42
    SUBJECT_EXISTS = 43
    FACE_NOT_FOUND = 44


def render_error(status: int, message: str, code: Code = Code.UNDEFINED) -> ResponseReturnValue:
    """Answer with an error, in CompreFace's form if the path is one of its own."""
    if not request.path.startswith(PREFIX):
        return json_error(status, message)
    if status == 401:  # To CompreFace, a wrong key is a model that is not found.
        has_key = "x-api-key" in request.headers
        status, code = (404, Code.MODEL_NOT_FOUND) if has_key else (400, Code.MISSING_HEADER)
    return jsonify(message=message, code=code), status


def _refuse(code: Code, message: str, status: int = 400) -> NoReturn:
    """End the request with an error."""
    abort(make_response(render_error(status, message, code)))


def create_blueprint(model: ServedModel) -> Blueprint:
    """Route CompreFace's paths to one model."""
    blueprint, api = Blueprint("compreface", __name__, url_prefix=PREFIX), _Endpoints(model)
    blueprint.get("/subjects")(api.list_subjects)
    blueprint.get("/subjects/")(api.list_subjects)
    blueprint.get("/faces")(api.list_faces)
    blueprint.post("/recognize")(api.recognize)

    def route_change(method: str, path: str, view: Callable[..., Any]) -> None:
        """Route a view that checks and writes the model, with no other change between the two."""

        def in_turn(**names: str) -> Any:
            return model.change(partial(copy_context().run, view, **names))

        blueprint.add_url_rule(path, view.__name__, in_turn, methods=[method])

    route_change("POST", "/faces", api.add_face)
    route_change("DELETE", "/faces", api.delete_faces_of_subject)
    route_change("DELETE", "/faces/<image_id>", api.delete_face)
    route_change("POST", "/faces/delete", api.delete_listed_faces)
    route_change("POST", "/subjects", api.add_subject)
    route_change("DELETE", "/subjects", api.delete_all_subjects)
    route_change("PUT", "/subjects/<path:name>", api.rename_subject)
    route_change("DELETE", "/subjects/<path:name>", api.delete_subject)

    @blueprint.errorhandler(UnreadableError)
    def unreadable(error: UnreadableError) -> ResponseReturnValue:
        return render_error(400, str(error), Code.UNREADABLE_FILE)

    return blueprint


class _Endpoints:
    """The views. A subject is CompreFace's word for a person."""

    def __init__(self, model: ServedModel) -> None:
        self._model = model
        # A model has no people without faces, so these last only until the server stops.
        self._empty_subjects: frozenset[str] = frozenset()

    def recognize(self) -> ResponseReturnValue:
        """Name the faces in an image, the largest first."""
        limit, _ = _number("limit", 0), _number("prediction_count", 1, least=1)
        faces = _confident_faces(self._model.identify(_uploaded_image()))
        faces.sort(key=lambda face: -math.prod((face.record.box or ())[2:]))
        return jsonify(result=list(map(_describe_result, faces[: limit or None])))

    def list_faces(self) -> ResponseReturnValue:
        """List one page of the enrolled faces, of everybody or of one subject."""
        page, size = _number("page", 0), _number("size", 20, least=1)
        faces = self._faces()
        if name := request.args.get("subject"):
            name = self._spelling(name)
            faces = [face for face in faces if face.person == name]
        return jsonify(
            faces=list(map(_describe_face, faces[page * size : (page + 1) * size])),
            page_number=page,
            page_size=size,
            total_pages=-(-len(faces) // size),
            total_elements=len(faces),
        )

    def add_face(self) -> ResponseReturnValue:
        """Enroll an image's only face for a subject, even if it is unlike their other faces."""
        name, model = self._subject_parameter(), self._model
        found = model.detect(content := _uploaded_image().read())
        (face, *others) = _confident_faces(found)
        if others:
            _refuse(Code.TOO_MANY_FACES, "the image shows more than one face; crop it to one")
        number = face.record.face if len(found) > 1 else None
        core.enroll(
            content, model.path, person=name, face=number, force=True, workers=model.workers
        )
        added = name, hashlib.sha256(content).digest()
        for enrolled in reversed(self._faces()):
            if (enrolled.person, enrolled.file_hash) == added:
                self._empty_subjects -= {name}
                return _describe_face(enrolled), 201
        _refuse(Code.NO_FACE, "the face in this image cannot be used; send a clearer one")

    def delete_faces_of_subject(self) -> ResponseReturnValue:
        """Delete a subject, and answer with how many faces they had, which may be 0."""
        name = self._subject_parameter()
        return jsonify(deleted=self._remove([name]))

    def delete_face(self, image_id: str) -> ResponseReturnValue:
        """Delete one face by its id."""
        if not (deleted := self._delete_faces([image_id])):
            _refuse(Code.FACE_NOT_FOUND, "no face has this id", 404)
        return _describe_face(deleted[0])

    def delete_listed_faces(self) -> ResponseReturnValue:
        """Delete the faces whose ids the body lists, and skip the ids that are not known."""
        ids = _json_body()
        if not (isinstance(ids, list) and all(isinstance(each, str) for each in ids)):
            _refuse(Code.INVALID_VALUE, "the body must be a JSON list of ids")
        return list(map(_describe_face, self._delete_faces(ids)))

    def list_subjects(self) -> ResponseReturnValue:
        """List everybody's name."""
        return jsonify(subjects=sorted(self._subjects()))

    def add_subject(self) -> ResponseReturnValue:
        """Add a subject with no faces, who is kept only in memory until a face is added."""
        if (name := self._spelling(_json_field("subject"))) in self._subjects():
            _refuse(Code.SUBJECT_EXISTS, f"the subject '{name}' already exists")
        if len(self._empty_subjects) >= MOST_EMPTY_SUBJECTS:
            _refuse(Code.INVALID_VALUE, "too many subjects have no face; add or delete some")
        self._empty_subjects |= {name}
        return jsonify(subject=name), 201

    def rename_subject(self, name: str) -> ResponseReturnValue:
        """Rename a subject, or merge them into the one who already has the new name."""
        given = _valid_name(_json_field("subject"))
        old, new = self._require_subject(name), self._spelling(given)
        new = given if new == old else new  # only its spelling is to change
        if old in self._model.people():
            core.rename(self._model.path, old, new, merge=True)
        self._empty_subjects = (self._empty_subjects - {old} | {new}) - set(self._model.people())
        return jsonify(updated=old != new)

    def delete_subject(self, name: str) -> ResponseReturnValue:
        """Delete a subject with all of their faces."""
        self._remove([name := self._require_subject(name)])
        return jsonify(subject=name)

    def delete_all_subjects(self) -> ResponseReturnValue:
        """Delete everybody, and count them."""
        self._remove(names := list(self._subjects()))
        return jsonify(deleted=len(names))

    def _remove(self, names: list[str]) -> int:
        """Erase those of these people who exist, and return how many faces they had."""
        people = self._model.people()
        if enrolled := [name for name in names if name in people]:
            core.remove(self._model.path, enrolled, workers=self._model.workers)
        self._empty_subjects -= set(names)
        return sum(people[name] for name in enrolled)

    def _delete_faces(self, ids: list[str]) -> list[EnrolledFace]:
        """Delete the faces that have these ids. If none has, the model is not written."""
        known = {each.lower() for each in ids} & {face.id for face in self._faces()}
        return delete_faces(self._model.path, known, self._model.workers) if known else []

    def _faces(self) -> list[EnrolledFace]:
        """List the enrolled faces. A model that does not exist yet has none."""
        return enrolled_faces(self._model.path) if self._model.people() else []

    def _subjects(self) -> frozenset[str]:
        """Return everybody's name, whether they have a face or not."""
        return self._empty_subjects.union(self._model.people())

    def _spelling(self, name: object) -> str:
        """Return a name as an existing subject spells it. CompreFace ignores case too."""
        return enrolled_spelling(_valid_name(name), self._subjects())

    def _require_subject(self, name: str) -> str:
        """Return a name as its subject spells it, or end the request with 404 if unknown."""
        if (name := self._spelling(name)) not in self._subjects():
            _refuse(Code.SUBJECT_NOT_FOUND, f"there is no subject '{name}'", 404)
        return name

    def _subject_parameter(self) -> str:
        """Return the name in the parameter `subject`, which is required."""
        if (name := request.values.get("subject")) is None:
            _refuse(Code.MISSING_PARAMETER, "the parameter subject is missing")
        return self._spelling(name)


def _valid_name(name: object) -> str:
    """Return a name in composed form, or refuse one that is empty, too long or not text."""
    if not (isinstance(name, str) and name.strip() and len(name) <= LONGEST_NAME):
        _refuse(Code.INVALID_VALUE, f"a subject is a text of 1 to {LONGEST_NAME} characters")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        _refuse(Code.INVALID_VALUE, "a subject cannot hold control characters or broken Unicode")
    return clean_name(name)


def _number[N: (int, float)](name: str, default: N, least: int = 0, most: int = 2**31 - 1) -> N:
    """Read a numeric query parameter of the default's type. Refuse one outside the limits."""
    kind = type(default)
    number = request.args.get(name, None, kind) if request.args.get(name) else default
    if number is None or not least <= number <= most:
        what = "a whole number" if kind is int else "a number"
        _refuse(Code.INVALID_VALUE, f"{name} must be {what} from {least} to {most}")
    return number


def _json_body() -> object:
    """Return the request's body as JSON, whatever type it claims to have."""
    try:
        return json.loads(request.get_data())
    except ValueError, RecursionError:
        _refuse(Code.INVALID_VALUE, "the body is not valid JSON")


def _json_field(name: str) -> object:
    """Return one field of the JSON object in the request's body, or None."""
    body = _json_body()
    return body.get(name) if isinstance(body, dict) else None


def _uploaded_image() -> IO[bytes]:
    """Return the field `file`: a part of a form, or Base64 in a JSON object."""
    if "file" in request.files:
        return request.files["file"].stream
    if not (request.is_json and isinstance(text := _json_field("file"), str)):
        _refuse(Code.MISSING_FILE, "send the image as the field file, in a form or as Base64 JSON")
    try:
        return BytesIO(base64.b64decode(text))
    except ValueError:
        _refuse(Code.UNREADABLE_FILE, "the field file is not Base64")


def _confident_faces(found: list[FoundFace]) -> list[FoundFace]:
    """Keep the faces that reach the request's `det_prob_threshold`. Refuse it if none does."""
    threshold = _number("det_prob_threshold", 0.0, most=1)
    if not (faces := [face for face in found if face.record.box and face.confidence >= threshold]):
        _refuse(Code.NO_FACE, "No face is found in the given image")
    return faces


def similarity_of(record: Record) -> float:
    """Map a match's score onto CompreFace's similarity, from 0.9 at our threshold towards 1.

    A face that a label or a tag has named gets 1.
    """
    if record.source != "model" or record.score is None or record.threshold is None:
        return 1.0
    lead = max(0.0, record.score - record.threshold)
    return round(1 - (1 - LEAST_SIMILARITY) * math.exp(-lead / SIMILARITY_SCALE), 5)


def _describe_result(face: FoundFace) -> dict[str, Any]:
    """Describe a found face with CompreFace's fields. An unknown one has no subjects."""
    record = face.record
    x, y, width, height = map(round, record.box or ())
    corners = {"x_min": x, "y_min": y, "x_max": x + width, "y_max": y + height}
    result: dict[str, Any] = {"box": {"probability": round(float(face.confidence), 5), **corners}}
    if "landmarks" in request.args.get("face_plugins", "") and record.landmarks:
        result["landmarks"] = [list(map(round, point)) for point in record.landmarks]
    match = {"subject": record.person, "similarity": similarity_of(record)}
    return result | {"subjects": [match] if record.person else []}


def _describe_face(face: EnrolledFace) -> dict[str, str]:
    """Describe an enrolled face with CompreFace's fields."""
    return {"image_id": face.id, "subject": face.person}
