"""How far a truthful user gets with `review` and with `group`'s folders, and how fast review is.

    python -m benchmarks.review users [--people albums fgnet rmfd] [--seed 0]
    python -m benchmarks.review times [--photos 100000]

The simulated user starts with no model, knows every face, and stops after three screens for each
person who recurs. A screen is one group, the questions shown at once, or the first faces on a
person's page; in the folder workflow it is one folder. `facerec identify` then says what the labels
have achieved.
"""

import argparse
import hashlib
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from io import BytesIO
from itertools import batched
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
from PIL import Image

from facerec_cli.core.gallery.labelling import extractor_for
from facerec_cli.core.inputs.sources import Source
from facerec_cli.core.library.library import Library, list_files
from facerec_cli.core.library.review import Answer, Review
from facerec_cli.core.library.review_screens import FACES_ON_SCREEN
from facerec_cli.core.storage.cache import CacheKeys
from facerec_cli.core.storage.faces import Thumbnail
from facerec_cli.core.storage.index import IndexedFile, IndexStore, signature_of
from facerec_cli.core.vision.extractor import extract_photo
from facerec_cli.core.vision.origins import crop_origin
from facerec_cli.core.vision.sample import DetectedFaces, Detections

from .make_library import compose_row, names_by_cell, read_truth, write_library
from .timing import ENVIRONMENT, FACEREC, SHARED, header, output, row

SCREENS_A_PERSON = 3


class Truth:
    """Who is who in a library that `make_library` wrote."""

    def __init__(self, library, index):
        self.library, self.people = library, read_truth(library)
        counts = Counter(self.people.values())
        self.recurring = {person for person, count in counts.items() if count > 1}
        with Library(None, index) as indexed:
            hashes = indexed.scan(list_files(library / "photos")).photos
            collection = indexed.regroup()
        # A cell's person is the face nearest its middle. Any other face is in the background.
        paths, records = {digest: Path(path) for path, digest in hashes.items()}, []
        for position in range(len(collection)):
            origin = collection.origin(position)
            path = paths[origin.picture.file_hash]
            box = np.divide(origin.box, 0.75 if "-small" in path.name else 1).tolist()
            records.append({"image": path, "box": box, "person": position})
        self.by_face = {}  # by a face's id in the index, and by the id of its origin
        for (image, cell), position in names_by_cell(records).items():
            person = self.people.get((image.replace("-small", ""), cell))
            self.by_face[collection.table.stored_ids.item(position)] = person
            self.by_face[collection.face_id(position)] = person

    def score(self, model, index):
        """Return the percentages of the recurring people's faces named rightly, and wrongly."""
        search = "identify", self.library / "photos", "-m", model, "--index", index
        names = names_by_cell(
            map(json.loads, output(FACEREC, *search, "--format", "jsonl").splitlines())
        )
        answers = [(p, names.get(key)) for key, p in self.people.items() if p in self.recurring]
        right = sum(name == person for person, name in answers)
        wrong = sum(name not in (person, None) for person, name in answers)
        return 100 * right / len(answers), 100 * wrong / len(answers)


def commonest(people):
    return Counter(people).most_common(1)[0][0]


def use_review(review, truth):
    """Answer screens, and yield after each, as the manual advises.

    That is the groups, then the questions, then each person's doubtful guesses, then lone faces.
    """
    person_of = truth.by_face.get

    def answer(person, faces):
        right = [face for face in faces if person_of(face) == person]
        return Answer(person, right, [face for face in faces if face not in right])

    checked = set()
    while True:
        screens = review.screens
        groups, _ = screens.groups(1)
        unchecked = [
            each.name for each in screens.people if each.guessed and each.name not in checked
        ]
        if groups and (groups[0].size > 1 or not (screens.questions or unchecked)):
            said = answer(commonest(map(person_of, groups[0].faces)), groups[0].faces)
            if said.person:
                review.name(said)
            else:
                review.ignore(said.faces)
        elif screens.questions:
            review.name(*(answer(each.person, each.faces) for each in screens.next_questions()))
        elif unchecked:
            checked.add(person := unchecked[0])
            review.name(answer(person, screens.faces_of(person)[0][:FACES_ON_SCREEN]))
        else:
            return
        yield


def use_folders(truth, folder, model, index):
    """Sort `group`'s folders and enroll them, round after round. Yield after each folder."""
    photos, named = truth.library / "photos", folder / "named"

    def person_of(crop):
        return truth.by_face.get(crop_origin(crop.read_bytes()).id)

    try:
        for min_faces in ("2", "2", "1"):
            unknown = ["--unknown", "-m", model] if model.exists() else []
            options = "-o", folder / "groups", "--index", index, "--min-faces", min_faces
            output(FACEREC, "group", photos, *options, *unknown)
            for group in sorted((folder / "groups").glob("person-*")):
                people = {crop: person_of(crop) for crop in group.glob("*.jpg")}
                if people and (person := commonest(people.values())):
                    (named / person).mkdir(parents=True, exist_ok=True)
                    for crop in (crop for crop in people if people[crop] == person):
                        crop.rename(named / person / f"{group.name}-{crop.name}")
                shutil.rmtree(group)
                yield
            output(FACEREC, "enroll", named, "-m", model)
    except GeneratorExit:
        output(FACEREC, "enroll", named, "-m", model)


def spend(screens, budget):
    """Let a user answer up to `budget` screens, and count them."""
    with closing(screens):
        return sum(1 for _ in zip(range(budget), screens, strict=False))


def users(data_sets, seed, scratch):
    header("library", "people", "workflow", "screens a person", "named rightly", "named wrongly")
    for name in data_sets:
        (folder := scratch / name).mkdir()
        write_library(folder, SHARED / "data" / name, enrolled=0, seed=seed)
        index = folder / "index"
        truth = Truth(folder, index)
        count = len(truth.recurring)
        with Review(folder / "photos", folder / "review", index=index) as review:
            review.scan()
            used = {"review": spend(use_review(review, truth), SCREENS_A_PERSON * count)}
        by_folders = use_folders(truth, folder, folder / "folders", index)
        used["folders"] = spend(by_folders, SCREENS_A_PERSON * count)
        for workflow, screens in used.items():
            right, wrong = truth.score(folder / workflow, index)
            row(name, count, workflow, f"{screens / count:.1f}", f"{right:.1f}%", f"{wrong:.1f}%")


def write_synthetic_library(folder, index, count):
    """Write stand-ins for photos, and an index that gives them 1.5 made-up faces each.

    Two thirds of the faces are of 200 people, with Zipf's frequencies, and the rest are strangers.
    Returns who each face is, in the order of their ids in the index.
    """
    extractor, rng = extractor_for(folder / "no model"), np.random.default_rng(0)
    portrait = folder / "portrait.jpg"
    compose_row([min((SHARED / "data/albums").glob("*/*.jpg"))]).save(portrait)
    real = extract_photo(Source(str(portrait)), extractor).pages[0]
    small = BytesIO()  # every face has this thumbnail, so it is compressed hard
    Image.fromarray(real.faces[0].pixels).convert("L").save(
        small, "JPEG", quality=20, optimize=True
    )
    face = replace(real.faces[0], read_pixels=Thumbnail(small.getvalue()))
    width, length = len(face.embedding), np.linalg.norm(face.embedding)
    centres, shares = rng.normal(size=(200, width)), 1 / np.arange(1, 201)
    shares, people = shares / shares.sum(), []

    def made_up_face(position):
        is_stranger = rng.random() < 1 / 3
        person = len(centres) + len(people) if is_stranger else rng.choice(len(centres), p=shares)
        centre = rng.normal(size=width) if is_stranger else centres[person]
        people.append(f"person {person}")
        vector = centre + rng.uniform(0.6, 1.5) * rng.normal(size=width)
        embedding = (vector * length / np.linalg.norm(vector)).astype(np.float32)
        return replace(face, embedding=embedding, box=(10 + 150 * position, 80, 120, 150))

    def made_up_photo(number):
        path = folder / "photos" / f"{number // 200}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content := str(number).encode())
        digest, name = hashlib.sha256(content).digest(), os.fsencode(path)
        picture = real.detections.picture._replace(file_hash=digest, pixel_hash=digest[16:])
        faces = DetectedFaces(None, [made_up_face(each) for each in range(1 + number % 2)])
        return IndexedFile(name, signature_of(name, path.stat()), digest), [
            Detections(picture, faces)
        ]

    with closing(IndexStore(index)) as store:
        for numbers in batched(range(count), 5000, strict=False):
            store.save(list(map(made_up_photo, numbers)), [], *CacheKeys.of(extractor))
    return people


class Page:
    """The real command, asked what the page would ask it."""

    def __init__(self, *arguments):
        start, command = time.perf_counter(), [FACEREC, "review", *arguments, "--no-open"]
        self._process = subprocess.Popen(
            command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        self._address = self._process.stdout.readline().strip()
        self._opener = build_opener(ProxyHandler({}))
        while "scan" in self.ask("status")["status"]:
            time.sleep(0.1)
        self.ask("unnamed?limit=12")
        self.first_screen_seconds = time.perf_counter() - start

    def ask(self, address, decision=None):
        body = decision and json.dumps(decision | {"revision": self._revision}).encode()
        request = Request(
            f"{self._address}api/{address}", body, {"Content-Type": "application/json"}
        )
        answer = json.load(self._opener.open(request))
        self._revision = answer.get("status", {}).get("revision")
        return answer

    def answer(self, screen, people, count):
        """Answer truthfully. Yield the seconds until the next screen, and until all is named."""
        address = f"{screen}?limit=12"
        for _ in range(count):
            shown = self.ask(address)
            answers = []
            for each in shown.get("questions") or shown.get("groups", [])[:1]:
                faces = [face["id"] for face in each["faces"]]
                person = each.get("person") or people[faces[0] - 1]
                right = [face for face in faces if people[face - 1] == person]
                others = [face for face in faces if face not in right]
                answers.append({"person": person, "faces": right, "others": others})
            if not answers:
                return
            start = time.perf_counter()
            self.ask("name", {"answers": answers})
            self.ask(address)
            next_screen = time.perf_counter() - start
            self.ask("people")  # this waits for the naming, as a user's next glance would
            yield next_screen, time.perf_counter() - start

    def close(self):
        self._process.terminate()
        self._process.communicate()


def times(count, scratch):
    people = write_synthetic_library(scratch, scratch / "index", count)
    arguments = scratch / "photos", "-m", scratch / "model", "--index", scratch / "index"

    def report(work, seconds):
        row(work, f"{statistics.median(seconds):.2f} s", f"{max(seconds):.2f} s")

    header(f"on {count:,} indexed photos", "median", "slowest")
    with closing(Page(*arguments)) as page:
        report("the first screen, grouping included", [page.first_screen_seconds])
        for screen, decisions in (("unnamed", 20), ("questions", 5)):
            next_screen, all_named = zip(*page.answer(screen, people, decisions), strict=True)
            report(f"{screen}: from a decision to the next screen", next_screen)
            report(f"{screen}: until every face is named anew", all_named)
    starts = []
    for _ in range(3):
        with closing(Page(*arguments)) as page:
            starts.append(page.first_screen_seconds)
    report("the first screen of a later run", starts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["users", "times"])
    parser.add_argument("--people", nargs="+", default=["albums", "fgnet", "rmfd"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--photos", type=int, default=100_000)
    given = parser.parse_args()
    os.environ["FACEREC_WEIGHTS"] = ENVIRONMENT["FACEREC_WEIGHTS"]
    with tempfile.TemporaryDirectory() as temporary:
        if given.what == "users":
            users(given.people, given.seed, Path(temporary))
        else:
            times(given.photos, Path(temporary))
