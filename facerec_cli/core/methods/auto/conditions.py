"""Measure the conditions under which `auto` trusts each of its components more or less.

A trait is a number measured on a face, such as its sharpness. A condition lies between 0 and 1, and
is computed from the traits of a probe and a person. It never depends on a component's score.
"""

import numpy as np

from ...arrays import Array, Arrays
from ...scoring.cosines import Centroids
from ...vision.profile import Profile
from ..features import sharpness
from .components import TINY, common_share

MINUTE = 16  # a face with fewer rows of pixels than this is smaller still than a tiny one
PAIRS_PRIOR = 10  # with this many pairs of people, their mean cosine counts for half


def image_traits(portraits: Array) -> Arrays:
    """Measure the mean traits of faces x height x width `portraits`: one probe, or one person."""
    cells = portraits.reshape(len(portraits), 8, 8, -1, 8).std(axis=(2, 4))
    return {
        "sharpness": np.asarray(np.mean([sharpness(portrait) for portrait in portraits])),
        "facelike": np.asarray(common_share(portraits).mean()),
        "blank": np.asarray(np.mean(cells < 1)),
    }


def unclear(centroids: Centroids, profile: Profile) -> Array:
    """Rate embeddings from 0 for clear to 1 for poor. The range is wide, as crops embed short."""
    return _ramp(centroids.lengths / profile.usual_length, 0.95, 0.5)


def uniformity(embeddings: Array, profile: Profile) -> Array:
    """Rate how alike one person's photos are, from 0 to 1. A single photo gets 0."""
    return _ramp(_mean_cosine(profile.vectors(embeddings)), 0, profile.cosine_at(9))


def conditions(probes: Arrays, people: Arrays, count: int) -> Arrays:
    """Compute the conditions of the fusion's terms, for some of `count` enrolled people.

    Both sides have their `image_traits`. Probes also have `rows`, people have `photos`, and with a
    network both have `unclear`. Each condition broadcasts to probes x people.
    """
    probe = {name: trait[:, None] for name, trait in probes.items()}
    found = {
        "no heavy noise": np.ones(1),
        "few people": np.full(1, count**-0.5),
        "many people": np.full(1, 1 - count**-0.5),
        "many photos": _ramp(np.log(people["photos"]), 0, np.log(7)),
        "few photos": 1 / people["photos"],
        "tiny probe": 1.0 * (probe["rows"] < TINY),
        "minute probe": 1.0 * (probe["rows"] < MINUTE),
        "large probe": 1.0 * (probe["rows"] >= TINY),
        "noisy probe": _noisy(probe),
        "blurred probe": _blurred(probe),
        "facelike probe": _ramp(probe["facelike"], 0.2, 0.7),
        "unfacelike probe": _ramp(probe["facelike"], 0.7, 0.2),
        "covered probe": _ramp(probe["blank"], 0, 0.3),
        "unfacelike person": _ramp(people["facelike"], 0.7, 0.2),
        # Two faces with the same flaw look alike.
        "both covered": _ramp(probe["blank"], 0, 0.12) * _ramp(people["blank"], 0, 0.12),
        "both blurred": _blurred(probe) * _blurred(people),
    }
    found["both unfacelike"] = found["unfacelike probe"] * found["unfacelike person"]
    if "unclear" in people:
        found["unclear probe"], found["clear probe"] = probe["unclear"], 1 - probe["unclear"]
        found["both unclear"] = probe["unclear"] * people["unclear"]
    # Heavy noise defeats all but the regression on pixels, so it gets terms of its own.
    heavy = _ramp(probe["sharpness"], 0.68, 0.8)
    return {
        "always": np.ones(1),
        "heavy noise": heavy,
        "heavy noise, many photos": heavy * found["many photos"],
        **{name: (1 - heavy) * condition for name, condition in found.items()},
    }


def gallery_risks(means: Centroids, people: Arrays, profile: Profile) -> Arrays:
    """Measure the signs that the network alone would name too many strangers in this gallery.

    It does so where all faces share a studio or a flaw. Different people then resemble each other,
    each person's photos are nearly alike, or the embeddings are short. The first two signs come
    with a condition that says how much evidence there is for them.
    """
    count = len(means.lengths)
    pairs, with_several_photos = count * (count - 1) / 2, np.sum(people["photos"] > 1)
    many_pairs = pairs / (pairs + PAIRS_PRIOR)
    crowding = _ramp(_mean_cosine(means.vectors), profile.cosine_at(-1), profile.cosine_at(3))
    return {
        "always": np.ones(1),
        "many pairs of people": np.asarray(many_pairs),
        "people resemble each other": many_pairs * crowding,
        "people have several photos": with_several_photos / (with_several_photos + 1),
        "their photos are uniform": people["uniformity"].sum() / (with_several_photos + 1),
        "unclear gallery": people["unclear"].mean(),
    }


def pair_risks(probes: Arrays, people: Arrays) -> Arrays:
    """Measure the flaws that a probe and a person share, which the network takes for a likeness."""
    probe = {name: trait[:, None] for name, trait in probes.items()}
    return {
        "both blurred": _blurred(probe) * _blurred(people),
        "both noisy": _noisy(probe) * _noisy(people),
        "both unclear": probe["unclear"] * people["unclear"],
    }


def _blurred(traits: Arrays) -> Array:
    return _ramp(traits["sharpness"], 0.35, 0.15)


def _noisy(traits: Arrays) -> Array:
    return _ramp(traits["sharpness"], 0.5, 0.68)


def _mean_cosine(vectors: Array) -> Array:
    """Return the mean cosine over all pairs of unit vectors, in linear time. One alone gives 0."""
    count, total = len(vectors), vectors.sum(axis=0)
    return (total @ total - count) / (count * (count - 1)) if count > 1 else np.zeros(())


def _ramp(trait: Array, none: float, full: float) -> Array:
    """Map a trait linearly to 0 at `none` and 1 at `full`, and clip it there."""
    return np.clip((trait - none) / (full - none), 0, 1)
