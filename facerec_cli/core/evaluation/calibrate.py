"""Fit a network's profile on labelled folders, and measure it on people whom it has not seen."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from ..errors import FacerecError, counted
from ..files import atomic_write
from ..gallery.networks import embed_mean_faces, open_network
from ..gallery.photos import PhotoReader
from ..inputs.labels import Photo
from ..inputs.sources import Path, Paths, as_iterable
from ..methods import network as network_method
from ..methods.base import Gallery
from ..parallel.threads import Workers
from ..scoring.cosines import pair_scores
from ..scoring.decision import USUAL_FMR, USUAL_FPIR, Policy, Record
from ..scoring.profiling import FEWEST_PEOPLE, fit_profile
from ..vision import descriptions, weights
from ..vision.alignment import Alignment
from ..vision.embedder import Embedder
from ..vision.extractor import FaceExtractor
from ..vision.profile import Profile
from ..vision.sample import FaceSample, embeddings_of
from .fitting import enroll_in_memory
from .pairs import pair_counts
from .protocols import LeftOut, photos_in

MIN_PEOPLE, MIN_PEOPLE_WITH_TWO_PHOTOS = 30, 15
FOLDS = 4
ENROLLED_FACES, TESTED_FACES, TESTED_PEOPLE = 3, 8, 500  # at most, in one held-out search

type Population = dict[str, list[FaceSample]]  # each person's faces


@dataclass
class Calibration:
    """What a profile was fitted on, and how it performs on people left out of the fit."""

    people: int
    photos: int
    network_input: str
    held_out: dict[str, dict[str, int]]  # counts: for the "new" profile, and any "earlier" one
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by path
    errors: dict[str, str] = field(default_factory=dict)


def calibrate(
    galleries: Paths,
    output: Path,
    *,
    network: Path | None = None,
    network_input: str | None = None,
    detector: str = "auto",
    workers: Workers | None = None,
) -> Calibration:
    """Write a profile for the `network`, by default SFace, to the file `output`.

    Each of the `galleries` has one folder for each person, and is a population that weighs as much
    as any other. The other parameters follow the options of `facerec calibrate`.
    """
    path, workers = os.fspath(output), workers or Workers()
    _check_output(path)
    left_out = LeftOut()
    listed = [photos_in(os.fspath(folder), left_out) for folder in as_iterable(galleries)]
    if any(len({photo.person for photo in photos}) < FEWEST_PEOPLE for photos in listed):
        listed = [[photo for photos in listed for photo in photos]]  # too small to stand apart
    _require_enough(Counter(photo.person for photos in listed for photo in photos))
    weights.require("calibrate")
    earlier = open_network(network, network_input)
    with atomic_write(path) as draft:  # created first, so that a bad path fails at once
        reader = PhotoReader(FaceExtractor.named(detector, earlier), workers)
        skipped = {file: why for files in left_out.values() for file, why in files.items()}
        populations = [
            _extract_population(photos, reader, workers, skipped)
            for photos in sorted(listed, key=len, reverse=True)
        ]
        counts = sum((Counter({p: len(a) for p, a in e.items()}) for e in populations), Counter())
        _require_enough(counts, " that show a face")
        embedder = reader.extractor.embedder or earlier
        fitted = replace(embedder, profile=_fit(populations, embedder), calibrated=True)
        held_out = _cross_validate(populations, embedder, workers)
        with open(draft, "w", encoding="utf-8") as file:
            file.write(descriptions.to_json(fitted, os.path.dirname(path) or "."))
    convention = str(embedder.convention)
    return Calibration(len(counts), counts.total(), convention, held_out, skipped, reader.errors)


def _check_output(path: str) -> None:
    """Refuse a path in a missing folder, or one that holds anything but a profile."""
    if not os.path.isdir(os.path.dirname(path) or ".") or not path:
        raise FacerecError(f"'{path}': no such folder; name a file to write the profile to")
    if os.path.exists(path):
        beginning = descriptions.BEGINNING.encode()
        if os.path.isfile(path):
            with open(path, "rb") as file:
                if file.read(len(beginning)) in (b"", beginning):
                    return
        raise FacerecError(f"{path} holds something else; name another file, or delete it")


def _require_enough(photos: Counter[str], which: str = "") -> None:
    """Refuse to go on with too few people. `photos` counts the photos of each person."""
    with_two = sum(count > 1 for count in photos.values())
    if len(photos) < MIN_PEOPLE or with_two < MIN_PEOPLE_WITH_TWO_PHOTOS:
        raise FacerecError(
            f"too little to calibrate on: {counted(len(photos), 'person', 'people')}, {with_two} "
            f"of them with two photos{which}; it takes {MIN_PEOPLE} and "
            f"{MIN_PEOPLE_WITH_TWO_PHOTOS}, and hundreds are better"
        )


def _extract_population(
    photos: list[Photo], reader: PhotoReader, workers: Workers, skipped: dict[str, str]
) -> Population:
    """Extract each person's faces. The first call fixes the network's input convention."""
    gallery = enroll_in_memory(photos, reader, workers, skipped)
    if embedder := reader.extractor.embedder:
        settled = replace(embedder, convention_settled=True)
        reader.extractor = replace(reader.extractor, embedder=settled)
    return {person: gallery.faces_of(index) for index, person in enumerate(gallery.people)}


def _fit(populations: Sequence[Population], embedder: Embedder) -> Profile:
    """Fit a profile. It keeps `doubtful_length`, so later faces are embedded in the same way."""
    people = len({person for population in populations for person in population})
    profile = fit_profile(
        [{p: embeddings_of(faces) for p, faces in each.items()} for each in populations if each],
        counted(people, "person", "people"),
        embed_mean_faces(embedder.network, embedder.convention),
    )
    return replace(profile, doubtful_length=embedder.profile.doubtful_length)


def _cross_validate(
    populations: Sequence[Population], embedder: Embedder, workers: Workers
) -> dict[str, dict[str, int]]:
    """Test each quarter of the people with a profile that is fitted on the other three."""
    photos = {person: len(faces) for each in populations for person, faces in each.items()}
    fold_of = {person: n % FOLDS for n, person in enumerate(sorted(photos, key=photos.__getitem__))}

    def fit_without(fold: int) -> Profile:
        seen = [{p: a for p, a in each.items() if fold_of[p] != fold} for each in populations]
        return _fit(seen, embedder)

    totals = defaultdict[str, Counter[str]](Counter)
    earlier = {"earlier": embedder.profile} if embedder.calibrated else {}
    fitted = workers.progress(workers.map(fit_without, range(FOLDS)), "Measuring", FOLDS)
    for fold, new in enumerate(fitted):
        for population, (name, profile) in product(populations, {"new": new, **earlier}.items()):
            unseen = [a[:TESTED_FACES] for p, a in population.items() if fold_of[p] == fold]
            if unseen := unseen[:: 1 + len(unseen) // TESTED_PEOPLE]:
                totals[name].update(_count_identifications(unseen, profile))
                totals[name].update(_count_verifications(unseen, profile))
    return {name: dict(counts) for name, counts in totals.items()}


def _count_identifications(
    faces_by_person: list[list[FaceSample]], profile: Profile
) -> dict[str, int]:
    """Enroll half of those who have two photos, search for everyone, and count the outcomes."""
    counts = dict.fromkeys(("probes", "named_rightly", "strangers", "strangers_named"), 0)
    chosen = [(index, faces) for index, faces in enumerate(faces_by_person) if len(faces) > 1][::2]
    enrolled = {str(n): faces[: min(ENROLLED_FACES, len(faces) // 2)] for n, faces in chosen}
    if not enrolled:
        return counts
    people, kept, policy = list(enrolled), list(enrolled.values()), Policy(USUAL_FPIR)
    gallery = Gallery(people, list(map(len, kept)), kept.__getitem__, Alignment(), profile)
    method = network_method.load(gallery, network_method.fit(gallery, Workers(1)))
    threshold = method.threshold(policy.fpir)
    for index, faces in enumerate(faces_by_person):
        own = enrolled.get(person := str(index), ())
        for scores in method.score(faces[len(own) :]):
            name = policy.decide(Record("", ""), scores, people, threshold).person
            counts["probes" if own else "strangers"] += 1
            if own:
                counts["named_rightly"] += name == person
            else:
                counts["strangers_named"] += name is not None
    return counts


def _count_verifications(
    faces_by_person: list[list[FaceSample]], profile: Profile
) -> dict[str, int]:
    """Verify every pair of these people's faces, and count the outcomes."""
    embeddings = embeddings_of([face for faces in faces_by_person for face in faces])
    people = np.repeat(np.arange(len(faces_by_person)), list(map(len, faces_by_person)))
    first, second = np.triu_indices(len(people), 1)
    accepted = pair_scores(embeddings, embeddings, profile)[first, second] >= -math.log(USUAL_FMR)
    return pair_counts(people[first] == people[second], accepted)
