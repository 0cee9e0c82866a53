"""What every method must do, whatever it is made of."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facerec_cli.core import FacerecError, GreyFeatures, Recipe, Workers, parse
from facerec_cli.core.arrays import Size
from facerec_cli.core.inputs.images import Picture
from facerec_cli.core.methods.base import Gallery, State
from facerec_cli.core.methods.table import METHODS, TABLE
from facerec_cli.core.storage.database import pack, unpack
from facerec_cli.core.vision import weights
from facerec_cli.core.vision.alignment import Alignment
from facerec_cli.core.vision.embedder import sface
from facerec_cli.core.vision.extractor import FaceExtractor, as_crop
from tests.helpers import GALLERY, PROBES, make_gallery

PEOPLE = ["s5", "s6", "s10", "s11", "s12"]
COMBINED = ["learned+src", "lbp+pca+lrc", "learned+ldrc:dims=400", "learned:codebook=20"]
COMBINED += ["kpca+rlrc", "colour+tlrc", "pca:metric=l1", "pca:metric=linf", "lda:metric=cosine"]
COMBINED += [f"{name}:variant=paper" for name in ("ipcrc", "rlrc", "tlrc", "learned")]


def crop(content):
    return as_crop(Picture(content), declared=True)


ENROLLED = {
    p: [crop((GALLERY / p / f"{n}.png").read_bytes()) for n in (1, 2, 3, 4)] for p in PEOPLE
}
FACES = [crop((PROBES / p / f"{n}.png").read_bytes()) for p in PEOPLE for n in (8, 9)]


ALIGNMENT = Alignment(Size(112, 92), crops=True)


@pytest.mark.parametrize("spec", ["auto", *METHODS, *COMBINED])
def test_contract(spec, request, monkeypatch):
    if spec == "sface":
        monkeypatch.setenv("FACEREC_WEIGHTS", str(request.getfixturevalue("shared") / "weights"))
        monkeypatch.setattr(weights, "loaded", {})
    method = parse(spec)
    extractor = FaceExtractor.named("none", sface() if method.needs_network else None)
    extractor = replace(extractor, alignment=ALIGNMENT)
    faces, *by_person = ([extractor.embed(f) for f in each] for each in (FACES, *ENROLLED.values()))

    def fit(by_person, stored=False):
        people, photos = list(map(str, range(len(by_person)))), list(map(len, by_person))
        gallery = Gallery(people, photos, by_person.__getitem__, ALIGNMENT, extractor.profile)
        state = method.fit(gallery, Workers())
        if stored:
            state = State(unpack(pack(state.arrays, spec), spec), state.templates)
        return method.load(gallery, state)

    fitted = fit(by_person)
    scores = fitted.score(faces)

    assert scores.shape == (10, 5)
    assert np.mean(scores.argmax(axis=1) == np.arange(10) // 2) >= 0.7
    assert np.concatenate([fitted.score([f]) for f in faces]) == pytest.approx(scores, abs=0.01)
    backwards = fit(by_person[::-1])
    assert backwards.score(faces)[:, ::-1] == pytest.approx(scores, abs=0.02)
    assert backwards.threshold(0.01) == pytest.approx(fitted.threshold(0.01), abs=0.05)
    assert fitted.threshold(0.1) < fitted.threshold(0.01) < fitted.threshold(0.001)
    assert np.isfinite(fitted.score([extractor.embed(crop(np.zeros((112, 92), np.uint8)))])).all()
    assert np.array_equal(fit(by_person, stored=True).score(faces), scores)
    assert parse(method.spec).spec == method.spec

    uneven = [
        by_person[0] * 8,
        by_person[1][:1],
        by_person[2][:1] * 2,
        by_person[3],
    ]  # with duplicate photos
    assert np.isfinite(fit(uneven).score(faces)).all()


def test_every_method_is_stored_and_answers_as_in_evaluate(plain, tmp_path):
    folder, model = make_gallery(tmp_path / "g", PEOPLE), tmp_path / "m"
    plain("enroll", folder, "-m", model, "--method", "all")
    assert len(plain.records("info", "-m", model)[0]["methods"]) == len(METHODS)
    for record in plain.records("evaluate", folder, PROBES, "--method", "all"):
        done = plain("identify", PROBES, "-m", model, "--method", record["method"])
        named = record["named_right"] + record["named_wrong"] + record["strangers_named"]
        assert (done.stdout.count("\tmatch\t"), done.stderr) == (named, "")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("cceda", "is not known; use auto, sface"),
        ("lrc+lbp", "in this order"),
        ("pca+lda+lrc", "at most one of each"),
        ("lbp+modular", "parts of an image"),
        ("pca+tlrc", "takes no projection"),
        ("auto:size=3x3", "stands alone"),
        ("lrc:metric=l1", "it has size, norm, penalty, rank"),
        ("pca:metric=l3", "one of l2, l1, linf, cosine"),
        ("lrc:size=9999x9999", "from 6 to 128"),
        ("rr:lambda=nan", "a number"),
        ("lbp:variant=paper", "for the papers' own methods"),
        ("lrc:variant=best", "one of default, paper"),
        ("modular:grid=30x30", "too fine"),
    ],
)
def test_senseless_specs(spec, cause):
    with pytest.raises(FacerecError, match=cause):
        parse(spec)


@pytest.mark.parametrize(
    ("spec", "people", "photos", "cause"),
    [("lda", ["s5"], 3, "at least 2 people"), ("urc", ["s5", "s6"], 1, "needs 2 photos")],
)
def test_a_gallery_that_a_method_cannot_take(plain, tmp_path, spec, people, photos, cause):
    folder = make_gallery(tmp_path / "g", people, photos)
    assert cause in plain.refuses("enroll", folder, "-m", tmp_path / "m", "--method", spec)
    assert not (tmp_path / "m").exists()


def test_too_many_photos_are_refused_before_any_is_read(plain, tmp_path):
    (tmp_path / "g/a").mkdir(parents=True)
    for number in range(3001):
        (tmp_path / f"g/a/{number}.jpg").touch()
    assert "at most 3,000" in plain.refuses(
        "enroll", tmp_path / "g", "-m", tmp_path / "m", "--method", "kpca"
    )


SETTINGS = st.tuples(
    st.sampled_from(
        ["size", "rank", "dims", "metric", "grid", "span", "keep", "l1", "centred", ""]
    ),
    st.sampled_from(["1", "0", "-1", "0.5", "8x8", "30x25", "l1", "inf", "x"])
    | st.text(max_size=4),
).map("=".join)
SPECS = st.tuples(
    st.lists(st.sampled_from([*TABLE, "auto", ""]), min_size=1, max_size=3).map("+".join),
    st.lists(SETTINGS, max_size=2).map(",".join),
).map(":".join)


@settings(max_examples=500)
@given(SPECS | st.text())
def test_any_spec_parses_or_is_refused(spec):
    try:
        recipe = parse(spec)
    except FacerecError as error:
        assert str(error).startswith("method '")
    else:
        assert recipe.spec == "auto" or parse(recipe.spec).stages == recipe.stages


def test_a_variant_is_only_settings():
    paper = parse("learned:variant=paper,codebook=50")
    assert paper.spec.startswith("learned+ldrc+lrc:") and "variant" not in paper.spec
    assert (paper.features.codebook, paper.projection.dims) == (50, 400)
    assert parse("ipcrc:variant=default").spec == parse("ipcrc").spec


@pytest.mark.parametrize(
    "stored",
    [
        "pixels+rlrc:size=30x25,norm=zero-mean,rank=16,gamma=0.6,iterations=5",
        "pixels+ipcrc+lrc:size=30x25,norm=zero-mean,drop=1,penalty=0.0,rank=16",
        "pixels+tlrc:size=30x25,norm=unit,rank=16,cutoff=2.24,steps=2",
    ],
)
def test_the_specs_of_format_1_mean_what_they_did(stored):
    assert parse(stored).spec == parse(stored.partition(":")[0]).spec


def test_the_specs_under_which_earlier_releases_stored_learned_can_be_fitted_again(plain):
    features = "size=30x30,l1=3,l2=3,rounds=3,cell=5"
    stored = [
        f"learned+lrc:{features},codebook=0,penalty=0.0,rank=16",
        f"learned+ldrc+lrc:{features},codebook=150,learn_from=all,keep=1.0,dims=400,shrink=0.1",
    ]
    records = plain.records("evaluate", GALLERY, PROBES, *(f"--method={spec}" for spec in stored))
    assert [record["rank1"] >= 27 for record in records] == [True, True]


def test_features_written_for_version_0_2_0_still_choose_their_gallery_samples():
    @dataclass(frozen=True)
    class FirstTwo(GreyFeatures):
        def describe(self, state, images):
            return images

        def album(self, state, gallery, place):
            assert len(gallery.album(place)) == 4
            return super().album(state, gallery, place)[:2]

    by_person = list(ENROLLED.values())
    gallery = Gallery(PEOPLE, [4] * 5, by_person.__getitem__, ALIGNMENT)
    state = Recipe("two", FirstTwo(), parse("nearest").classifier).fit(gallery, Workers(1))
    assert len(state.arrays["classifier.samples"]) == 10
