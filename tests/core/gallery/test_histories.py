"""After any history, a model equals a fresh enrolment of the same photos and decisions.

`Owner` changes real folders as a user might, and records whom each folder is meant to show. The
product has to work that out from the files.
"""

import io
import itertools
import os
import random
import shutil
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pytest

from facerec_cli import core
from facerec_cli.core.storage.model import ModelStore
from facerec_cli.core.vision.extractor import FaceExtractor
from tests.helpers import scene

HISTORIES, STEPS = int(os.environ.get("FACEREC_TEST_HISTORIES", 4)), 30
NAMES = ["Ada", "Bob", "Cy", "Dee", "Eve", "person-001"]
ANCHOR = "first.jpg"  # never leaves its folder, as one with only new photos is another folder
MARGIN = 32  # the rows at the top of each photo that hold its serial number, far from any face


class Photo(NamedTuple):
    content: bytes
    humans: tuple[int, ...]


@dataclass
class Folder:
    gallery: str
    label: str
    means: str | None  # None, once removed
    human: int
    files: dict[str, Photo]
    removal: int = 0
    pinned: set[str] = field(default_factory=set)  # files that a decision was made about


class Decision(NamedTuple):
    name: str | None
    photo: Photo
    face: int | None
    verdict: str = "enroll"  # or the parameter of `label` that was given
    content: bytes = b""  # of the photo at that time


def apply_decision(decision, image, model):
    """Apply a decision to the model, through `enroll` or `label`."""
    name, _, face, verdict, _ = decision
    if verdict == "enroll":
        core.enroll(image, model, person=name, face=face)
    else:
        core.label(image, model, face, **{verdict: name or True})


def jpeg(picture, serial):
    """Encode a picture with a serial number in its margin, making a new photo of the same faces."""
    marked, content = picture.copy(), io.BytesIO()
    for bit in range(12):
        marked.paste("white" if serial >> bit & 1 else "black", (8 * bit, 0, 8 * bit + 8, 8))
    marked.save(content, "JPEG", quality=90)
    return content.getvalue()


class Owner:
    def __init__(self, root, seed, pictures):
        self.root, self.model, self.rng = root, root / "model", random.Random(seed)
        self.portraits, self.couples = pictures
        self.serial, self.edited = itertools.count(1), {}
        self.galleries, self.unmounted = ["g1", "g2", "g3"], set()
        self.folders, self.lost, self.decisions = [], [], []  # lost: (gallery, name, photo)
        self.labelled = {name: set() for name in NAMES}  # the humans ever seen under a label
        for gallery, label, human in [
            ("g1", "Keeper", 7),
            ("g2", "Keeper", 7),
            ("g3", "Keeper", 7),
        ]:
            self.create(gallery, label, human)
        self.keepers, self.folders = self.folders, []
        for _ in range(4):
            self.new_folder()

    # Helpers that track the folders and the decisions

    def photo(self, *humans):
        pixels = self.couples[humans] if humans[1:] else self.rng.choice(self.portraits[humans[0]])
        return Photo(jpeg(pixels, next(self.serial)), humans)

    def content(self, photo):
        return self.edited.get(photo, photo.content)

    def photo_for(self, folder):
        couples = [pair for pair in self.couples if folder.human in pair]
        if couples and self.rng.random() < 0.5:
            return self.photo(*self.rng.choice(couples))
        return self.photo(folder.human if self.rng.random() < 0.8 else self.rng.randrange(7))

    def path(self, folder, file=""):
        return self.root / folder.gallery / folder.label / file

    def write(self, folder, photo, file=None):
        file = file or f"{next(self.serial)}.jpg"
        self.path(folder).mkdir(parents=True, exist_ok=True)
        self.path(folder, file).write_bytes(self.content(photo))
        folder.files[file] = photo

    def create(self, gallery, label, human, file=ANCHOR):
        self.folders.append(folder := Folder(gallery, label, label, human, {}))
        self.write(folder, self.photo(human), file)
        return folder

    def arrive(self, photos):
        """Stop counting these photos as lost, unless they were lost from an unmounted gallery."""
        self.lost = [e for e in self.lost if e[2] not in photos or e[0] in self.unmounted]

    def pick(self, options):
        """Choose one option at random, or raise `LookupError` if there is none."""
        if not (options := list(options)):
            raise LookupError
        return self.rng.choice(options)

    def mounted(self):
        return [f for f in self.folders if f.gallery not in self.unmounted]

    def loose_file(self):
        """Pick a folder and one of its files that may be moved, replaced or deleted."""
        return self.pick(
            (f, file) for f in self.mounted() for file in list(f.files)[1:] if file not in f.pinned
        )

    def free_label(self, gallery):
        """Pick a folder name that this gallery does not use."""
        taken = {f.label for f in self.folders if f.gallery == gallery}
        return self.pick(name for name in NAMES if name not in taken)

    def newcomer(self, name):
        """Pick a human who has never been seen under this name."""
        return self.pick(human for human in range(7) if human not in self.labelled[name])

    def filed(self):
        """List the (name, photo) pairs that folders give, including lost photos not yet pruned."""
        held = [(f.means, p) for f in self.keepers + self.folders for p in f.files.values()]
        return [(n, p) for n, p in held + [entry[1:] for entry in self.lost] if n]

    def people(self):
        return sorted({e[0] for e in self.filed() + self.named()} - {"Keeper"})

    def named(self):
        """List the (name, photo) pairs that the user's decisions give."""
        return [d[:2] for d in self.decisions if d.verdict in ("enroll", "person")]

    def enroll(self, **options):
        mounted = [self.root / g for g in self.galleries if g not in self.unmounted]
        return core.enroll(mounted, self.model, **options)

    def rename_to(self, old, new):
        core.rename(self.model, old, new, merge=new in self.people())
        for folder in self.folders:
            folder.means = new if folder.means == old else folder.means
        self.lost = [(g, new if n == old else n, p) for g, n, p in self.lost]
        self.decisions = [d._replace(name=new) if d.name == old else d for d in self.decisions]

    def denied(self):
        """Return the names that have an "is not" decision."""
        return {d.name for d in self.decisions if d.verdict == "not_person"}

    def unused_names(self):
        return sorted(set(NAMES) - {*self.people(), *self.denied()})

    def decide(self, name, path, photo, face=None, verdict="enroll"):
        """Apply a decision to the model, and record it in place of those that it overrides."""
        new = Decision(name, photo, face, verdict, self.content(photo))
        apply_decision(new, path, self.model)

        def stands(old):
            if old[1:3] != (photo, face) or (photo.humans[1:] and not face):
                return True
            return verdict != "clear" and old.name != name and "not_person" in (old[3], verdict)

        self.decisions = [*filter(stands, self.decisions), *[new] * (verdict != "clear")]

    # The steps. Each raises LookupError, before it does anything, if it cannot be taken.

    def new_folder(self):
        gallery = self.pick(g for g in self.galleries if g not in self.unmounted)
        label = self.free_label(gallery)
        folder = self.create(gallery, label, self.newcomer(label), f"{next(self.serial)}.jpg")
        for _ in range(self.rng.randrange(3)):
            self.write(folder, self.photo_for(folder))

    def add(self):
        folder = self.pick(self.mounted())
        self.write(folder, self.photo_for(folder))

    def copy(self):
        photo = self.pick(p for f in self.folders for p in list(f.files.values())[1:])
        self.write(self.pick(f for f in self.mounted() if f.means), photo)
        self.arrive([photo])

    def move(self):
        folder, file = self.loose_file()
        photo = folder.files[file]
        once = sum(p == photo for f in self.folders for p in f.files.values()) == 1
        once &= all(entry[2] != photo for entry in self.lost)
        to = self.pick(f for f in self.mounted() if f is not folder and (f.means or once))
        self.write(to, folder.files.pop(file))
        self.path(folder, file).unlink()
        self.arrive([photo])

    def replace(self):
        folder, file = self.loose_file()
        self.write(folder, self.photo_for(folder), file)

    def delete(self):
        folder, file = self.loose_file()
        self.path(folder, file).unlink()
        self.lost.append((folder.gallery, folder.means, folder.files.pop(file)))

    def prune(self):
        gallery = self.pick(g for g in self.galleries if g not in self.unmounted)
        core.enroll(self.root / gallery, self.model, prune=True)
        self.lost = [entry for entry in self.lost if entry[0] != gallery]

    def rename(self):
        self.rename_to(self.pick(self.people()), self.pick(self.unused_names()))

    def merge(self):
        people = [name for name in self.people() if name not in self.denied()]
        old = self.pick(people)
        self.rename_to(old, self.pick(name for name in people if name != old))

    def swap(self):
        """Swap two people's names in the model, and usually their folders' names too."""
        plain = [f for f in self.mounted() if f.means == f.label]
        a, b = self.pick((a, b) for a in plain for b in plain if a.gallery == b.gallery and a != b)
        for old, new in [(a.label, "spare"), (b.label, a.label), ("spare", b.label)]:
            self.rename_to(old, new)
        if self.rng.random() < 0.7:
            first, second, spare = self.path(a), self.path(b), self.root / "spare"
            for old, new in [(first, spare), (second, first), (spare, second)]:
                old.rename(new)
            a.label, b.label = b.label, a.label
            self.arrive([*a.files.values(), *b.files.values()])

    def rename_folder(self):
        folder = self.pick(f for f in self.mounted() if f.means and not f.pinned)
        self.pick([None] * (folder.means not in self.denied()))
        label = self.free_label(folder.gallery)
        self.path(folder).rename(self.path(folder).with_name(label))
        folder.label = folder.means = label
        self.arrive(folder.files.values())

    def remove(self):
        """Remove a person, but not one who is also in another person's photo.

        That photo would lose a face that a fresh model has.
        """
        entries = self.filed() + self.named()

        def in_the_way(name):
            theirs = [photo for who, photo in entries if who == name]
            humans = {human for photo in theirs for human in photo.humans}
            decided = [d.photo for d in self.decisions]
            others = [photo for who, photo in entries if who != name]
            return any(
                (photo in theirs and photo in decided)
                or (photo.humans[1:] and humans & {*photo.humans})
                for photo in others
            )

        name, removal = self.pick(n for n in self.people() if not in_the_way(n)), next(self.serial)
        core.remove(self.model, name)
        for folder in self.folders:
            if folder.means == name:
                folder.means, folder.removal = None, removal
        self.lost = [entry for entry in self.lost if entry[1] != name]
        self.decisions = [d for d in self.decisions if d.name != name]

    def readmit(self):
        folder = self.pick(f for f in self.mounted() if not f.means)
        back = [
            f
            for f in self.folders
            if (f.means, f.removal, f.label) == (None, folder.removal, folder.label)
        ]
        self.pick([None] * all(f.gallery not in self.unmounted for f in back))
        file, photo = next(iter(folder.files.items()))
        self.decide(folder.label, self.path(folder, file), photo)
        folder.pinned.add(file)
        for each in back:
            each.means = each.label
            self.arrive(each.files.values())

    def reuse_a_name(self):
        """Replace a renamed or removed person's folder with a new person's, at the same path.

        After a rename, the first file's name is reused too.
        """
        old = self.pick(f for f in self.mounted() if f.means != f.label and not f.pinned)
        human = self.newcomer(old.label)
        shutil.rmtree(self.path(old))
        self.folders.remove(old)
        self.lost += [(old.gallery, old.means, photo) for photo in old.files.values()]
        file = next(iter(old.files)) if old.means else f"{next(self.serial)}.jpg"
        self.create(old.gallery, old.label, human, file)

    def unmount(self):
        """Unmount a gallery, leaving an empty folder, or mount it again."""
        gallery = self.pick(self.galleries[1:])
        here, away = self.root / gallery, self.root / f"{gallery} elsewhere"
        if gallery in self.unmounted:
            here.rmdir()
            away.rename(here)
        else:
            here.rename(away)
            here.mkdir()
        self.unmounted ^= {gallery}

    def move_gallery(self):
        still = self.unmounted | {entry[0] for entry in self.lost}
        still |= {f.gallery for f in self.folders if f.pinned}
        old, new = self.pick(g for g in self.galleries if g not in still), f"g{next(self.serial)}+"
        (self.root / old).rename(self.root / new)
        self.galleries[self.galleries.index(old)] = new
        for folder in self.keepers + self.folders:
            if folder.gallery == old:
                folder.gallery = new
                self.arrive(folder.files.values() if folder.means else ())

    def snapshot(self):
        """Enroll a new photo from a path that each snapshot overwrites."""
        name = self.pick(NAMES)
        photo = self.photo(self.newcomer(name))
        (self.root / "snap.jpg").write_bytes(photo.content)
        self.decide(name, self.root / "snap.jpg", photo)

    def point(self):
        """Enroll a gallery photo with `--person`, and with `--face` if it shows two people."""
        folder, file = self.pick((f, file) for f in self.mounted() if f.means for file in f.files)
        out = {f.label for f in self.folders if not f.means}
        name, photo = self.pick(n for n in self.people() if n not in out), folder.files[file]
        self.pick([None] * all(d.photo != photo for d in self.decisions if d.name == name))
        face = self.rng.choice([1, 2]) if photo.humans[1:] else None
        self.decide(name, self.path(folder, file), photo, face)
        folder.pinned.add(file)

    def label(self):
        folder, file = self.pick((f, file) for f in self.mounted() if f.means for file in f.files)
        out, photo = {f.label for f in self.folders if not f.means}, folder.files[file]
        verdict = self.rng.choice(["person", "not_person", "ignore", "clear"])
        name = self.pick(n for n in self.people() if n not in out) if "person" in verdict else None
        face = self.rng.choice([1, 2]) if photo.humans[1:] else None
        self.decide(name, self.path(folder, file), photo, face, verdict)
        folder.pinned.add(file)

    def edit_metadata(self):
        folder, file = self.pick((f, x) for f in self.mounted() if f.means for x in f.files)
        self.pick([None] * (file != next(iter(folder.files))))
        self.pick([None] * (sum(p == folder.files[file] for _, p in self.filed()) == 1))
        content = self.path(folder, file).read_bytes()
        self.edited[folder.files[file]] = content[:2] + b"\xff\xfe\x00\x03*" + content[2:]
        self.write(folder, folder.files[file], file)
        folder.pinned.add(file)

    # The checks

    def check_labels(self, search):
        """Check that a search answers each face as the user's latest decision says."""
        last = {(d.photo, d.face): d for d in self.decisions if d.face or not d.photo.humans[1:]}
        for name, photo, face, verdict, _ in last.values():
            record = search.identify(photo.content)[(face or 1) - 1]
            if verdict == "not_person":
                assert record.person != name
            else:
                assert (record.person, record.source) == (name, "user")

    def check(self, search):
        """Check that the model has the same faces and answers as one enrolled afresh."""
        for folder in self.folders:
            self.labelled[folder.label] |= {folder.human}
            for name, photo in self.filed() + self.named():
                if name == folder.means or photo in folder.files.values():
                    self.labelled[folder.label] |= {*photo.humans}
        fresh, gallery = self.root / "fresh", self.root / "fresh gallery"
        for number, (name, photo) in enumerate(self.filed()):
            (gallery / name / name).mkdir(parents=True, exist_ok=True)
            (gallery / name / name / f"{number}.jpg").write_bytes(self.content(photo))
        core.enroll(list(gallery.iterdir()), fresh)  # together, merged people may pass for events
        for decision in self.decisions:
            with suppress(core.NotFoundError):  # "is not" someone who has since lost every photo
                apply_decision(decision, decision.content, fresh)
        assert faces_in(self.model) == faces_in(fresh)
        self.check_labels(search)
        probe = jpeg(self.portraits[self.rng.randrange(7)][0], 0)
        with core.Search(fresh, top=9) as afresh:
            assert search.identify(probe) == afresh.identify(probe)
        shutil.rmtree(gallery)
        fresh.unlink()


STEP_NAMES = [
    *("new_folder", "add", "add", "copy", "copy", "move", "replace", "delete", "prune", "rename"),
    *("rename", "merge", "swap", "rename_folder", "remove", "remove", "readmit", "reuse_a_name"),
    *("unmount", "move_gallery", "snapshot", "point", "label", "label", "label", "edit_metadata"),
]


def faces_in(model):
    with closing(ModelStore(str(model))) as store:
        roster = store.roster()
        return {
            name: sorted(each.face.origin.id for each in store.gallery_faces(person))
            for name, person in zip(roster.names, roster.ids, strict=True)
        }


@pytest.fixture
def pictures(albums, with_weights, monkeypatch):
    """Return portraits of eight people and three couples, and cache detection and embedding."""
    detect, embed, detected, embedded = FaceExtractor.detect, FaceExtractor.embed, {}, {}

    def detect_once(extractor, picture, *options):
        key = picture.view(1)[MARGIN:].tobytes()
        if key not in detected:
            detected.setdefault(key, detect(extractor, picture, *options))  # threads may race
        return detected[key]

    def embed_once(extractor, face):
        if not extractor.lacks_embedding(face):
            return face
        if (key := face.pixels.tobytes()) not in embedded:
            embedded.setdefault(key, embed(extractor, face))
        return replace(face, embedding=embedded[key].embedding, view_key=embedded[key].view_key)

    def compose(*paths):
        picture = scene((300 * len(paths), 250 + MARGIN))
        for position, path in enumerate(paths):
            middle = scene((250, 250), (path, 0, 0, 250)).crop((60, 30, 190, 220))
            picture.paste(middle, (85 + 300 * position, 30 + MARGIN))
        return picture

    monkeypatch.setattr(FaceExtractor, "detect", detect_once)
    monkeypatch.setattr(FaceExtractor, "embed", embed_once)
    photos = list(albums.values())
    couples = {(a, b): compose(photos[a][4], photos[b][5]) for a, b in [(0, 1), (1, 0), (2, 3)]}
    return [[compose(path) for path in album[:3]] for album in photos], couples


def test_any_history_equals_a_fresh_enrolment_with_the_same_decisions(pictures, tmp_path):
    taken = Counter()
    for seed in range(HISTORIES):
        (tmp_path / str(seed)).mkdir()
        owner, history = Owner(tmp_path / str(seed), seed, pictures), []
        owner.enroll()
        with core.Search(owner.model, top=9) as search:
            owner.check(search)
            while len(history) < STEPS:
                step = owner.rng.choice(STEP_NAMES)
                try:
                    getattr(owner, step)()
                except LookupError as error:
                    if type(error) is not LookupError:
                        raise
                    continue
                history.append(step)
                print(seed, *history)
                owner.enroll()
                owner.check(search)
        before = owner.model.read_bytes()
        assert owner.enroll().added == 0 and owner.model.read_bytes() == before
        taken.update(history)
    assert taken.keys() == set(STEP_NAMES)
