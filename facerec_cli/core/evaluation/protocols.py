"""Divide photos into a gallery and probes: by folder, at random, by CSV file, or as a paper does.

A published protocol reads its data set's file names, which give each image a person and a tag, such
as its number or its pose. It says which tags are enrolled and which are searched for in each split.
"""

import csv
import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import FacerecError, VideoError
from ..inputs.folders import expand
from ..inputs.labels import Photo, clean_name, labelled
from ..inputs.sources import describe_open_error

FOLDS = 5
MOST_BYTES = 256 * 2**20  # in a CSV file
PROTOCOL_COLUMNS = ("path", "person", "set")
A_VIDEO = str(VideoError())

LeftOut = dict[str, dict[str, str]]  # maps a folder and a path to why that file is left out


@dataclass
class Split:
    """One gallery, with the photos that are searched for in it."""

    gallery: list[Photo] = field(default_factory=list)
    probes: dict[str, list[Photo]] = field(default_factory=dict)  # by the name of the set
    strangers: list[Photo] = field(default_factory=list)  # counted with every set of probes
    name: str = "1"

    @property
    def people(self) -> set[str]:
        """Return the people who have a photo in the gallery."""
        return {photo.person for photo in self.gallery}


def choose_splits(
    gallery: str,
    probes: list[str],
    protocol: str | None,
    train: int | None,
    repeats: int | None,
    seed: int,
    left_out: LeftOut,
) -> list[Split]:
    """Make the splits that the arguments of `evaluate` ask for."""
    if repeats and not train:
        raise FacerecError("the setting `repeats` draws random splits; add `train` with a number")
    if probes and (protocol or train):
        raise FacerecError(
            "with `protocol` or `train` the probes are chosen for you; name only the data set"
        )
    if protocol:
        plan = load(protocol, gallery)
        if not train:
            return plan
        photos = list({*chain(plan[0].gallery, *plan[0].probes.values())})
    elif probes:
        enrolled = photos_in(gallery, left_out)
        return [Split(enrolled, {each: photos_in(each, left_out) for each in probes})]
    else:
        photos = photos_in(gallery, left_out)
    if train:
        return _at_random(photos, gallery, train, repeats or 1, seed)
    return _cross_validation(photos, gallery, seed)


def load(protocol: str, dataset: str) -> list[Split]:
    """Return the splits of a protocol, which is given by its name or as a CSV file."""
    require_folder(dataset)
    if protocol in PROTOCOLS:
        return PROTOCOLS[protocol].splits(dataset)
    if not os.path.exists(protocol):
        raise FacerecError(
            f"{protocol}: no such protocol; use {', '.join(PROTOCOLS)} or a CSV file"
        )
    return _read_protocol(protocol, dataset)


def require_folder(dataset: str) -> None:
    """Refuse a data set that is not a folder."""
    if not os.path.isdir(dataset):
        raise FacerecError(f"{dataset}: no such folder; name the one that holds the images")


def photos_in(folder: str, left_out: LeftOut) -> list[Photo]:
    """Return a folder's labelled photos, and record its videos and other images in `left_out`."""
    photos, left_out[folder] = labelled(folder)
    if not photos:
        raise FacerecError(f"{folder}: no photos; put them in a folder for each person")
    return photos


def strangers_in(folder: str, left_out: LeftOut) -> list[Photo]:
    """Return a folder's images as photos of nobody, and record its videos in `left_out`."""
    sources = list(expand([folder], videos=True))
    left_out.setdefault(folder, {}).update({each.path: A_VIDEO for each in sources if each.video})
    photos = [Photo("", source.path) for source in sources if not source.video]
    if not photos or not os.path.exists(folder):
        raise FacerecError(f"{folder}: no photos of strangers; name a folder that has some")
    return photos


def _group_by_person(photos: Iterable[Photo]) -> dict[str, list[Photo]]:
    """Group photos by person, in sorted order."""
    by_person = defaultdict(list)
    for photo in sorted(photos):
        by_person[photo.person].append(photo)
    return by_person


def _at_random(photos: list[Photo], label: str, train: int, repeats: int, seed: int) -> list[Split]:
    """Draw splits that enroll `train` photos of each person and search for the others.

    `label` names the set of probes.
    """
    by_person, rng = _group_by_person(photos), np.random.default_rng(seed)
    if (most := max(map(len, by_person.values()))) <= train:
        raise FacerecError(f"nobody has over {most} photos, so `train` {train} leaves no probe")
    splits = [Split(probes={label: []}, name=str(number + 1)) for number in range(repeats)]
    for split in splits:
        for own in by_person.values():
            shuffled = [own[n] for n in rng.permutation(len(own))]
            split.gallery += shuffled[:train]
            split.probes[label] += shuffled[train:]
    return splits


def _cross_validation(photos: list[Photo], label: str, seed: int) -> list[Split]:
    """Make folds in which each photo is a probe once with its person enrolled, and once without."""
    by_person, rng = list(_group_by_person(photos).values()), np.random.default_rng(seed)
    if max(map(len, by_person)) < 2:
        raise FacerecError("cross-validation needs two photos of someone; add some, or name probes")
    folds = [Split(probes={label: []}, name=str(number + 1)) for number in range(FOLDS)]
    for turn, person in enumerate(rng.permutation(len(by_person))):
        own = [by_person[person][n] for n in rng.permutation(len(by_person[person]))]
        enrolled_in = folds[turn % FOLDS :] + folds[: turn % FOLDS]
        if len(by_person) > 1:
            enrolled_in.pop(0).strangers += own
        for number, fold in enumerate(enrolled_in):
            held_out = own[number :: len(enrolled_in)] if len(own) > 1 else []
            fold.probes[label] += held_out
            fold.gallery += [photo for photo in own if photo not in held_out]
    return folds


def read_lines(file: str) -> list[str]:
    """Return the lines of a UTF-8 file, with their line ends."""
    try:
        if os.path.getsize(file) > MOST_BYTES:
            raise FacerecError(f"{file} is over the limit of 256 MiB for a protocol")
        return Path(file).read_text("utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise FacerecError(f"{file} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except OSError as error:
        raise FacerecError(f"{file}: {describe_open_error(file, error)}") from None


def read_rows(
    file: str, lines: list[str], columns: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the cells of each row below the header that names `columns`.

    The header may follow a title, and may use any of the usual separators.
    """
    try:
        start, separator, header = _find_header(file, lines, columns)
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells) and [cell.lower() for cell in cells] != header:
                padded = cells + [""] * len(header)
                yield start + reader.line_num, dict(zip(header, padded, strict=False))
    except csv.Error as error:
        raise FacerecError(f"{file} is not valid CSV: {error}") from None


def resolve_path(dataset: str, path: str) -> str:
    """Join a row's path to the data set's folder, even if the path was written on Windows."""
    joined = os.path.join(dataset, path)
    return joined if os.path.exists(joined) else os.path.join(dataset, path.replace("\\", "/"))


def _read_protocol(file: str, dataset: str) -> list[Split]:
    """Read splits from the columns path, person, set and, optionally, split.

    A row that names no split belongs to all of them.
    """
    rows = list(read_rows(file, read_lines(file), PROTOCOL_COLUMNS))
    names = dict.fromkeys(name for _, row in rows if (name := row.get("split")))
    splits = {name: Split(name=name) for name in names or ["1"]}
    for line, row in rows:
        role = row["set"].lower()
        for column in PROTOCOL_COLUMNS:
            if not row[column] and not (column == "person" and role in ("stranger", "strangers")):
                raise FacerecError(f"{file}, line {line}: the {column} is empty; fill it in")
        photo = Photo(
            row["person"] and clean_name(row["person"]), resolve_path(dataset, row["path"])
        )
        for split in [splits[row["split"]]] if row.get("split") else splits.values():
            if role in ("gallery", "train"):
                split.gallery.append(photo)
            elif role in ("stranger", "strangers"):
                split.strangers.append(photo)
            else:
                split.probes.setdefault(row["set"], []).append(photo)
    for name, split in splits.items():
        if not (split.gallery and split.probes):
            raise FacerecError(
                f"{file}: split {name} needs rows whose set is 'gallery', and rows of a probe set"
            )
    return list(splits.values())


def _find_header(file: str, lines: list[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """Return the header's line index, its separator and its column names."""
    for number, line in enumerate(lines[:50]):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            header = [cell.strip().lower() for cell in cells]
            if all(header.count(column) == 1 for column in columns):
                return number, separator, header
    raise FacerecError(f"{file}: no header row names the columns {', '.join(columns)}, once each")


# The published protocols.

type Tag = int | str
type TaggedPhotos = Iterator[tuple[Tag, Photo]]

# Each pattern matches the end of a path, up to its extension. AR's women are w or f, by edition.
YALE_NAME = r"(?P<person>yaleB\d\d)_P00A(?P<azimuth>[+-]\d{3})E(?P<elevation>[+-]\d\d)"
ORL_NAME = r"(?P<person>s\d+)[/\\](?P<number>\d+)"
AR_NAME = r"(?P<person>[mwf]-\d{2,3})-(?P<number>\d\d?)"
FEI_NAME = r"(?P<person>\d{1,3})-(?P<number>\d\d)"
GREY_FERET_NAME = r"(?P<person>\d{5})(?P<pose>[a-z]{2})\d{3}[a-z]*_(?P<day>\d{6})"
COLOUR_FERET_NAME = r"(?P<person>\d{5})_(?P<day>\d{6})_(?P<pose>[a-z]{2})(?:_[a-z])?"

YALE_SUBSET_ANGLES = (12.5, 25.5, 52.0, 78.0)  # the most degrees between the light and the camera
FERET_POSES = ("fa", "fb", "ql", "qr")
# FERET's "b" series has its own codes for the regular, alternative and differently lit images.
FERET_FRONTAL = {"fa": "fa", "ba": "fa", "fb": "fb", "bj": "fb", "fc": "fc", "bk": "fc"}
FERET_DUP2_DAYS = 540  # eighteen months


def match_names(paths: Sequence[str], *patterns: str) -> Iterator[tuple[dict[str, str], Photo]]:
    """Yield the fields of each file name that fits a pattern, with its photo.

    Of several files with the same fields, such as one image in two formats, only the first counts.
    """
    seen = set()
    for pattern in patterns:
        name = re.compile(rf"(?:^|[/\\]){pattern}\.\w+$", re.IGNORECASE)
        for match in filter(None, map(name.search, paths)):
            fields = {key: text.lower() for key, text in match.groupdict().items()}
            if (key := frozenset(fields.items())) not in seen:
                seen.add(key)
                yield fields, Photo(match["person"], match.string)


def tag_by_number(pattern: str, paths: Sequence[str]) -> TaggedPhotos:
    """Tag each image with its number among its person's images."""
    for fields, photo in match_names(paths, pattern):
        yield int(fields["number"]), photo._replace(person=fields["person"])


def tag_yale_subsets(paths: Sequence[str]) -> TaggedPhotos:
    """Tag each image with its subset, from 1 to 5, by the angle of its light."""
    for fields, photo in match_names(paths, YALE_NAME):
        azimuth, elevation = (math.radians(int(fields[key])) for key in ("azimuth", "elevation"))
        angle = math.degrees(math.acos(math.cos(azimuth) * math.cos(elevation)))
        yield 1 + sum(angle > limit for limit in YALE_SUBSET_ANGLES), photo


def feret_sessions(paths: Sequence[str]) -> Iterator[list[tuple[date, dict[str, Photo]]]]:
    """Yield each person's sessions, earliest first. A session has a day, and photos by pose."""
    people: dict[str, dict[date, dict[str, Photo]]] = defaultdict(lambda: defaultdict(dict))
    for fields, photo in match_names(paths, GREY_FERET_NAME, COLOUR_FERET_NAME):
        with suppress(ValueError):  # six digits that are no date make this some other file
            people[photo.person][date.fromisoformat("19" + fields["day"])][fields["pose"]] = photo
    return (sorted(sessions.items()) for sessions in people.values())


def tag_feret_poses(paths: Sequence[str]) -> TaggedPhotos:
    """Tag the four poses of each person's first session that has them all."""
    for sessions in feret_sessions(paths):
        complete = [poses for _, poses in sessions if poses.keys() >= set(FERET_POSES)]
        yield from ((pose, poses[pose]) for poses in complete[:1] for pose in FERET_POSES)


def tag_feret_frontals(paths: Sequence[str]) -> TaggedPhotos:
    """Tag a person's first session as fa, fb and fc, and their later frontal images as duplicates.

    The first session is the earliest that has a regular frontal image.
    """
    for sessions in feret_sessions(paths):
        first_day = None
        for day, poses in sessions:
            frontal = {FERET_FRONTAL[p]: photo for p, photo in poses.items() if p in FERET_FRONTAL}
            if first_day:
                tag = "dup2" if (day - first_day).days >= FERET_DUP2_DAYS else "dup1"
                yield from ((tag, photo) for pose, photo in frontal.items() if pose != "fc")
            elif "fa" in frontal:
                first_day = day
                yield from frontal.items()


class SplitRule(NamedTuple):
    """The tags that one split enrolls, and the tags in each of its sets of probes."""

    gallery: Collection[Tag]
    probes: Mapping[str, Collection[Tag]]


class Protocol(NamedTuple):
    """One published experiment."""

    tag_photos: Callable[[Sequence[str]], TaggedPhotos]
    example: str  # of the file names that it reads
    rules: Mapping[str, SplitRule]  # by the name of the split
    most_people: int | None = None  # it takes the first, in the order of their names
    shows_average: bool = False  # its published table ends with the mean over the sets of probes

    def splits(self, dataset: str) -> list[Split]:
        """Divide the images under a folder. Only people whom every split can enroll take part."""
        tagged = list(self.tag_photos(sorted(source.path for source in expand([dataset]))))
        if not tagged:
            raise FacerecError(f"{dataset}: no files named like {self.example}")
        enrolled = (
            {photo.person for tag, photo in tagged if tag in rule.gallery}
            for rule in self.rules.values()
        )
        people = set(sorted(set.intersection(*enrolled))[: self.most_people])

        def photos(tags: Collection[Tag]) -> list[Photo]:
            return [photo for tag, photo in tagged if tag in tags and photo.person in people]

        splits = []
        for name, rule in self.rules.items():
            probes = {each: found for each, tags in rule.probes.items() if (found := photos(tags))}
            if probes:
                splits.append(Split(photos(rule.gallery), probes, name=name))
        if not splits:
            raise FacerecError(
                f"{dataset}: nobody has both the images that this protocol enrolls and those that "
                "it searches for; name the folder of the whole data set"
            )
        return splits


def one_split(gallery: Collection[Tag], **probes: Collection[Tag]) -> dict[str, SplitRule]:
    """Make the rules of an experiment with a single gallery."""
    return {"1": SplitRule(gallery, probes)}


def leave_one_out(tags: Collection[Tag]) -> dict[str, SplitRule]:
    """Make a split for each tag, which searches for that image and enrolls the others."""
    return {str(tag): SplitRule(set(tags) - {tag}, {str(tag): [tag]}) for tag in tags}


def enroll_each(**groups: Collection[Tag]) -> dict[str, SplitRule]:
    """Make a split for each group of tags, which enrolls that group and searches for the others."""
    everything = {tag for tags in groups.values() for tag in tags}
    return {name: SplitRule(tags, {name: everything - set(tags)}) for name, tags in groups.items()}


YALE_B = Protocol(
    tag_yale_subsets,
    "yaleB01_P00A+000E+00.pgm",
    one_split([1], subset2=[2], subset3=[3], subset4=[4], subset5=[5]),
)
PROTOCOLS = {
    "yale-b": YALE_B,
    "yale-b-10": YALE_B._replace(most_people=10),
    "orl": Protocol(
        partial(tag_by_number, ORL_NAME), "s1/1.pgm", one_split(range(1, 6), probes=range(6, 11))
    ),
    # These are AR's own numbers for the expressions. The chapter's text prints others.
    "ar-expression": Protocol(
        partial(tag_by_number, AR_NAME),
        "m-001-01.bmp",
        enroll_each(neutral=[1, 14], happy=[2, 15], angry=[3, 16], screaming=[4, 17]),
    ),
    "ar-disguise": Protocol(
        partial(tag_by_number, AR_NAME),
        "m-001-01.bmp",
        one_split([1, 2, 3, 4, 14, 15, 16, 17], sunglasses=[8, 21], scarf=[11, 24]),
    ),
    "feret-pose": Protocol(
        tag_feret_poses,
        "00001_930831_fa.ppm or 00001fa010_930831.tif, with fa, fb, ql and qr from one day",
        leave_one_out(FERET_POSES),
        most_people=300,
        shows_average=True,
    ),
    "feret": Protocol(
        tag_feret_frontals,
        "00001_930831_fa.ppm or 00001fa010_930831.tif",
        one_split(["fa"], fb=["fb"], fc=["fc"], dup1=["dup1", "dup2"], dup2=["dup2"]),
    ),
    "fei": Protocol(
        partial(tag_by_number, FEI_NAME),
        "1-01.jpg",
        leave_one_out(range(1, 15)),
        shows_average=True,
    ),
}
