"""Grouping and joint naming on seeded synthetic vectors, for cases that no public data set has."""

import numpy as np
import pytest

from facerec_cli.core import Workers
from facerec_cli.core.library import clustering
from facerec_cli.core.library.clustering import GroupedFaces, group_faces
from facerec_cli.core.library.naming import (
    NOBODY,
    FaceLabels,
    Naming,
    Obstacle,
    People,
)
from facerec_cli.core.linalg import unit
from facerec_cli.core.scoring.cosines import Centroids
from facerec_cli.core.vision.embedder import sface

PROFILE = sface().profile
ADULT, TODDLER = 0.25, 0.36  # their usual `Centroids.typicality`


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def identities(rng, count, alike=0.0):
    """Make directions whose cosines are exactly `alike`."""
    common, *own = np.linalg.qr(rng.standard_normal((128, count + 1)))[0].T
    return np.sqrt(alike) * common + np.sqrt(1 - alike) * np.array(own)


def photos(rng, identity, count, within=0.6):
    """Make faces of one person whose mean cosine is `within`."""
    noise = unit(rng.standard_normal((count, 128)))
    return unit(np.sqrt(within) * identity + np.sqrt(1 - within) * noise)


def centroids(vectors, typicality=ADULT):
    traits = (np.full(len(vectors), value) for value in (PROFILE.usual_length, typicality))
    return Centroids(*(np.asarray(each, np.float32) for each in (vectors, *traits)))


def group(vectors, pictures=None, typicality=ADULT, jobs=1):
    pictures = np.arange(len(vectors)) if pictures is None else pictures
    faces = centroids(vectors, typicality)
    return GroupedFaces(faces, pictures, group_faces(faces, pictures, PROFILE, Workers(jobs)))


def enrol(*gallery, fpir=0.01, typicality=ADULT):
    return People.of([centroids(faces, typicality) for faces in gallery], PROFILE, fpir)


def name(grouped, people, **labels):
    return Naming(grouped, people, FaceLabels(**labels))


def named_alone(vectors, people):
    """Tell for each face whether it reaches the threshold when it is judged by itself."""
    threshold = people.threshold
    return np.array([
        name(group(face[None]), people).group_scores[0] >= threshold for face in vectors
    ])  # fmt: skip


def test_lookalikes_stay_apart_and_only_the_enrolled_one_is_named(rng):
    ada, double = identities(rng, 2, alike=0.3 / 0.5)
    faces = np.r_[photos(rng, ada, 100, 0.5), photos(rng, double, 100, 0.5)]
    grouped, people = group(faces), enrol(photos(rng, ada, 3, 0.5))
    assert not {*grouped.groups[:100]} & {*grouped.groups[100:]}
    names = name(grouped, people).people
    assert (names[:100] == 0).mean() >= 0.98 and (names[100:] == NOBODY).all()
    assert named_alone(faces[100:], people).mean() >= 0.03


def test_two_people_who_share_pictures_stay_apart_even_at_055(rng):
    ben, brother = identities(rng, 2, alike=0.55 / 0.63)
    faces = np.empty((80, 128))
    faces[0::2], faces[1::2] = photos(rng, ben, 40, 0.63), photos(rng, brother, 40, 0.63)
    pictures = np.r_[np.arange(40) // 2, np.arange(40, 80)]
    naming = name(group(faces, pictures), enrol(photos(rng, ben, 3, 0.63)))
    assert (naming.people[0::2] == 0).mean() >= 0.9 and (naming.people[1::2] == 0).mean() <= 0.1
    assert Obstacle.BESIDE in {naming.verdict(row).obstacle for row in range(1, 80, 2)}
    assert len(group(faces).sizes) == 1  # nothing else tells them apart


def test_a_few_faces_of_a_person_do_not_name_their_siblings_group(rng):
    named = []
    for _ in range(10):
        ben, brother = identities(rng, 2, alike=0.58)
        faces = np.r_[photos(rng, ben, 3, 0.65), photos(rng, brother, 12, 0.65)]
        named.append(name(group(faces), enrol(photos(rng, ben, 3, 0.65))).people == 0)
    assert np.mean(named, axis=0)[:3].min() >= 0.9 and np.mean(named, axis=0)[3:].mean() <= 0.1


def test_a_collage_of_several_ages_is_no_sign_of_a_sibling(rng):
    ada, older = identities(rng, 2, alike=0.6)
    faces = np.r_[photos(rng, ada, 2, 0.8), photos(rng, older, 1, 0.8)]
    people = enrol(photos(rng, ada, 3, 0.8), fpir=0.03)
    assert name(group(faces, np.array([0, 0, 0])), people).people.tolist() == [0, 0, 0]
    beside = name(group(faces, np.array([0, 1, 1])), people)
    assert beside.verdict(2).obstacle == Obstacle.BESIDE


def test_a_group_is_named_by_the_one_enrolled_photo_of_its_age(rng):
    child, adult = identities(rng, 2, alike=0.1)
    people = enrol(np.r_[photos(rng, child, 1, 0.7), photos(rng, adult, 2, 0.7)])
    faces = photos(rng, child, 10, 0.7)
    assert (name(group(faces), people).people == 0).all()
    assert named_alone(faces, people).mean() < 0.5


def test_one_person_is_joined_across_a_chain_of_ages(rng):
    young, old = identities(rng, 2, alike=0.35)
    ages = [unit((1 - share) * young + share * old) for share in np.linspace(0, 1, 6)]
    faces = np.concatenate([photos(rng, age, 8) for age in ages])
    people = enrol(photos(rng, young, 1))
    assert (name(group(faces), people).people == 0).mean() >= 0.95
    assert named_alone(faces[-8:], people).mean() < 0.3


def test_each_age_that_is_enrolled_keeps_its_name(rng):
    ages = identities(rng, 2, alike=0.4)
    grouped = group(np.concatenate([photos(rng, age, 60) for age in ages]))
    assert len(grouped.sizes) == 2
    people = enrol(np.concatenate([photos(rng, age, 1) for age in ages]))
    assert (name(grouped, people).people == 0).all()


def test_a_thousand_toddlers_do_not_gather_around_one(rng):
    # Their mean cosine is what the profile expects of faces with their traits.
    common = identities(rng, 1)
    toddlers = photos(rng, common, 1001, within=0.12)
    people = enrol(photos(rng, toddlers[0], 2, 0.7), typicality=TODDLER)
    grouped = group(toddlers[1:], typicality=TODDLER)
    assert grouped.sizes.max() <= 8
    assert (name(grouped, people).people == 0).mean() <= 0.01


@pytest.mark.parametrize("fpir", [0.1, 0.01, 0.001])
def test_strangers_are_named_no_more_often_than_asked(rng, fpir):
    everyone = unit(rng.standard_normal((520, 128)))
    faces = np.concatenate([photos(rng, each, 4, 0.5) for each in everyone])
    faces = np.r_[faces, unit(rng.standard_normal((1000, 128)))]  # passers-by
    people = enrol(*(photos(rng, each, 3, 0.5) for each in everyone[:20]), fpir=fpir)
    naming = name(group(faces), people)
    assert (naming.people[80:] != NOBODY).mean() <= fpir
    assert (naming.people[:80] == np.arange(80) // 4).mean() >= 0.9
    assert naming.scores[naming.people != NOBODY].min() >= people.threshold


def test_collages_split_nobody_and_copies_count_once(rng):
    ada, passer_by = identities(rng, 2)
    copies = photos(rng, photos(rng, passer_by, 1), 5, within=0.96)
    pictures = np.r_[np.arange(12) // 4, np.arange(12, 25)]
    grouped = group(np.r_[photos(rng, ada, 20, 0.65), copies], pictures)
    assert grouped.groups.tolist() == [0] * 20 + [1] * 5 and grouped.sizes.tolist() == [20, 1]
    naming = name(grouped, enrol(copies[:1]), ignored=[22])
    assert (naming.people == NOBODY).all() and naming.verdict(20).obstacle == Obstacle.IGNORED


def test_a_label_names_a_group_but_a_wrong_one_only_its_face(rng):
    dad, gran = identities(rng, 2)
    faces, grans = photos(rng, dad, 50), photos(rng, gran, 3)
    grouped = group(faces)
    assert (name(grouped, enrol(grans), named={0: 0}).people == 0).all()
    people = enrol(photos(rng, dad, 3), np.r_[grans, faces[:2]])
    assert name(grouped, people, named={0: 1, 1: 1}).people.tolist() == [1, 1] + [0] * 48


def test_a_close_call_on_a_lone_face_stays_one(rng):
    face, *others = identities(rng, 3)
    for cosine in np.linspace(0.44, 0.47, 7):  # the runner-up is just above the threshold
        cosines = zip((cosine + 0.02, cosine), others, strict=True)
        people = enrol(*((c * face + np.sqrt(1 - c**2) * other)[None] for c, other in cosines))
        assert name(group(face[None]), people).verdict(0).obstacle == Obstacle.TOO_CLOSE


def test_labels_pull_apart_two_people_in_one_group(rng):
    twins = identities(rng, 2, alike=0.86)
    faces = np.concatenate([photos(rng, twin, 30, 0.7) for twin in twins])
    grouped, people = group(faces), enrol(faces[:5], faces[30:35])
    assert len(grouped.sizes) == 1
    labels = {row: row // 30 for row in [*range(5), *range(30, 35)]}
    naming = name(grouped, people, named=labels)
    assert all(naming.people[row] == person for row, person in labels.items())
    assert not np.any(naming.people == 1 - np.arange(60) // 30)


def test_is_not_frees_a_siblings_group_and_only_one_face_of_the_persons_own(rng):
    ben, brother = identities(rng, 2, alike=0.72)
    people = enrol(photos(rng, ben, 5, 0.7))
    brothers, bens = (group(photos(rng, each, 30, 0.7)) for each in (brother, ben))
    assert (name(brothers, people).people == 0).all()
    naming = name(brothers, people, rejected={3: [0]})
    assert (naming.people == NOBODY).all() and naming.verdict(9).obstacle == Obstacle.REJECTED
    assert np.flatnonzero(name(bens, people, rejected={3: [0]}).people != 0).tolist() == [3]
    assert np.flatnonzero(name(bens, people, ignored=[4]).people != 0).tolist() == [4]
    naming = name(brothers, people, removed=[3])
    assert (naming.people == NOBODY).all() and naming.is_ignored.all()
    assert (name(bens, people, removed=[3]).people == 0).all()  # a second name of Ben's was removed


def test_a_later_probe_is_judged_by_the_group_that_it_would_join(rng):
    ada, double, stranger = *identities(rng, 2, alike=0.68), identities(rng, 1)[0]
    naming = name(
        group(np.r_[photos(rng, ada, 50), photos(rng, double, 50)]), enrol(photos(rng, ada, 1))
    )
    for identity, expected in ((ada, 0), (double, NOBODY), (stranger, NOBODY)):
        later = [centroids(face[None]) for face in photos(rng, identity, 30)]
        assert {naming.judge_newcomer(face).person for face in later} == {expected}


def test_blocks_and_updates_find_the_same_people_on_any_number_of_threads(rng, monkeypatch):
    monkeypatch.setattr(clustering, "BLOCK", 300)
    monkeypatch.setattr(clustering, "LARGEST_REGROUPED", 300)
    everyone, person = identities(rng, 40, alike=0.3), rng.integers(40, size=1000)
    faces = np.concatenate([photos(rng, everyone[each], 1) for each in person])
    faces[-5:], person[-5:] = faces[:5], person[:5]
    built = group(faces)
    assert len({*zip(built.groups, person, strict=True)}) == len(built.sizes) == 40
    assert built.originals[-5:].tolist() == [0, 1, 2, 3, 4]
    assert np.array_equal(group(faces, jobs=3).groups, built.groups)

    known = np.flatnonzero(np.arange(1000) % 7)
    earlier = group_faces(centroids(faces[known]), known, PROFILE, Workers(1))
    earlier = earlier.rearranged(np.where(known % 50, known, -1), 1000)
    updated = group_faces(centroids(faces), np.arange(1000), PROFILE, Workers(1), earlier)
    assert np.array_equal(np.unique(updated.leaders, return_inverse=True)[1], built.groups)
