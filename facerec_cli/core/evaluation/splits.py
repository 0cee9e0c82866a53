"""Who is enrolled and who is searched for: from folders, at random, or by cross-validation."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from ..errors import FacerecError, VideoError
from ..inputs.folders import expand
from ..inputs.labels import Photo, labelled

FOLDS = 5
A_VIDEO = str(VideoError())

LeftOut = dict[str, dict[str, str]]  # by folder and then by path, why a file takes no part


@dataclass
class Split:
    gallery: list[Photo] = field(default_factory=list)
    probes: dict[str, list[Photo]] = field(default_factory=dict)  # by the name of the set
    strangers: list[Photo] = field(default_factory=list)  # counted with every set
    name: str = "1"


def photos_in(folder: str, left_out: LeftOut) -> list[Photo]:
    """The labelled photos of a folder. Its other images, and its videos, go into `left_out`."""
    photos, left_out[folder] = labelled(folder)
    if not photos:
        raise FacerecError(f"{folder}: no photos; put them in a folder for each person")
    return photos


def strangers_in(folder: str, left_out: LeftOut) -> list[Photo]:
    sources = list(expand([folder], videos=True))
    left_out.setdefault(folder, {}).update({each.path: A_VIDEO for each in sources if each.video})
    photos = [Photo("", source.path) for source in sources if not source.video]
    if not photos or not os.path.exists(folder):
        raise FacerecError(f"{folder}: no photos of strangers; name a folder that has some")
    return photos


def albums_of(photos: Iterable[Photo]) -> dict[str, list[Photo]]:
    albums = defaultdict(list)
    for photo in sorted(photos):
        albums[photo.person].append(photo)
    return albums


def at_random(photos: list[Photo], label: str, train: int, repeats: int, seed: int) -> list[Split]:
    """Enroll `train` photos of each person, and search for the others."""
    albums, rng = albums_of(photos), np.random.default_rng(seed)
    if (most := max(map(len, albums.values()))) <= train:
        raise FacerecError(f"--train {train} leaves no probe, as nobody has over {most} photos")
    splits = [Split(probes={label: []}, name=str(number + 1)) for number in range(repeats)]
    for split in splits:
        for album in albums.values():
            shuffled = [album[n] for n in rng.permutation(len(album))]
            split.gallery += shuffled[:train]
            split.probes[label] += shuffled[train:]
    return splits


def cross_validation(photos: list[Photo], label: str, seed: int) -> list[Split]:
    """Each photo is a probe once with its person enrolled, and once as a stranger."""
    albums, rng = list(albums_of(photos).values()), np.random.default_rng(seed)
    if max(map(len, albums)) < 2:
        raise FacerecError("cross-validation needs two photos of someone; add some, or name probes")
    folds = [Split(probes={label: []}, name=str(number + 1)) for number in range(FOLDS)]
    for turn, person in enumerate(rng.permutation(len(albums))):
        album = [albums[person][n] for n in rng.permutation(len(albums[person]))]
        present = folds[turn % FOLDS :] + folds[: turn % FOLDS]
        if len(albums) > 1:
            present.pop(0).strangers += album
        for number, fold in enumerate(present):
            held_out = album[number :: len(present)] if len(album) > 1 else []
            fold.probes[label] += held_out
            fold.gallery += [photo for photo in album if photo not in held_out]
    return folds
