"""Each method against its equations written out, another method, or another library."""

import numpy as np
import pytest
import statsmodels.api as sm
from PIL import Image
from scipy.linalg import subspace_angles
from scipy.optimize import linprog
from sklearn.decomposition import PCA, KernelPCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.metrics import pairwise_distances

from facerec_cli.core import parse
from facerec_cli.core.arrays import Size
from facerec_cli.core.linalg import owners, rows, unit_samples
from facerec_cli.core.methods.classifiers import Generalised, Modular, Nearest, Regression
from facerec_cli.core.methods.features import EIGHT_NEIGHBOURS
from facerec_cli.core.methods.learned import Learned, filter_bank, patches, residual_scatters
from facerec_cli.core.methods.projections import (
    KernelPca,
    Lda,
    Pca,
    Urc,
    between_error,
    within_error,
)
from facerec_cli.core.methods.robust import Huber, Sparse, hampel, refitter
from tests.helpers import GALLERY, PROBES


def images(paths):
    small = [Image.open(path).resize((12, 14), Image.Resampling.BOX) for path in sorted(paths)]
    return unit_samples(np.array(small, np.float32))


ALBUMS = [images(person.glob("[1-4].png")) for person in sorted(GALLERY.iterdir())]
Y = images(PROBES.glob("*/8.png"))
X = rows(np.concatenate(ALBUMS)).astype(float)


def scores(classifier, albums=ALBUMS, y=Y):
    return classifier.score(classifier.fit(albums), y)


def projected(projection, x=Y):
    return projection.apply(projection.fit(ALBUMS), x)


def residual(y, album):
    return y - np.linalg.lstsq(album.T, y)[0] @ album


@pytest.mark.parametrize("penalty", [0, 0.05])
def test_lrc_is_e21_and_rr_is_e27(penalty):
    for album, found in zip(ALBUMS, scores(Regression(penalty)).T, strict=True):
        x, y = rows(album).T.astype(float), rows(Y).T
        fitted = x @ np.linalg.inv(x.T @ x + penalty * np.eye(4)) @ x.T @ y
        assert np.exp(-found) == pytest.approx(np.linalg.norm(fitted - y, axis=0), abs=1e-4)


def test_special_cases_rank_as_lrc():
    lrc = scores(Regression())
    assert scores(Generalised()) == pytest.approx(lrc, abs=1e-3)
    assert scores(Huber(gamma=1e9)) == pytest.approx(lrc, abs=1e-3)
    urc = Urc(keep=1)
    rotated = scores(Regression(), [projected(urc, album) for album in ALBUMS], projected(urc))
    assert np.array_equal(rotated.argsort(), lrc.argsort())

    *albums, y = (x - x.mean(axis=(1, 2), keepdims=True) for x in [*ALBUMS, Y])
    one_block = Modular(grid=Size(1, 1), penalty=0)
    assert scores(one_block) == pytest.approx(scores(Regression(), albums, y), abs=1e-3)


def test_overlapping_blocks_are_each_a_regression():
    def block(x, top, left):
        part = x[:, top : top + 14, left : left + 8]
        return part - part.mean(axis=(1, 2), keepdims=True)

    each = [
        scores(Regression(0.1), [block(a, 0, n) for a in ALBUMS], block(Y, 0, n)) for n in (0, 4)
    ]
    assert scores(Modular(Size(2, 3), span=2)) == pytest.approx(np.mean(each, axis=0), abs=1e-3)


def test_glrc_is_e49_to_e55():
    def colour(x):
        return np.stack([x, unit_samples(x**2), unit_samples(x[:, ::-1])], axis=-1)

    albums, probe = [colour(album) for album in ALBUMS], colour(Y[:1])
    y, xs = probe.reshape(-1, 3).T, [a.reshape(4, -1, 3).T.astype(float) for a in albums]

    def distances(alpha):
        betas = [
            np.linalg.inv(np.einsum("k,kpi,kpj->ij", alpha, x, x))
            @ np.einsum("k,kpi,kp->i", alpha, x, y)
            for x in xs
        ]
        return np.array([np.linalg.norm(x @ b - y, axis=1) for x, b in zip(xs, betas, strict=True)])

    r = distances(np.ones(3)).sum(axis=0)
    d = r.sum() / r * distances(r.sum() / r)
    grade = (1 / (1 + (d / d.mean(axis=0)) ** 2)).mean(axis=1)
    glrc = Generalised()
    assert glrc.grades(glrc.fit(albums), probe)[0][0] == pytest.approx(grade, abs=1e-3)
    assert np.array_equal(scores(glrc, albums, probe)[0].argsort(), grade.argsort())


def test_rlrc_agrees_with_statsmodels():
    y = rows(Y[:1]).copy()
    y[0, :30] = 0.3
    huber = Huber(gamma=0.1, iterations=100)
    ours = huber.residuals(refitter(huber.fit(ALBUMS[:1])["basis"], y), y)[0, 0]
    model = sm.RLM(y[0].astype(float), X[:4].T, sm.robust.norms.HuberT(0.1))
    theirs = model.fit(start_scale=y.size**-0.5, update_scale=False, maxiter=200)
    assert ours == pytest.approx(theirs.resid, abs=1e-4)
    assert np.abs(ours - residual(y[0], X[:4])).max() > 0.02


def test_rlrc_as_printed_decides_by_the_distance_to_the_robust_fit():
    y = rows(Y[:1]).copy()
    y[0, :30] = 0.3
    y /= np.linalg.norm(y)
    huber = parse("rlrc:variant=paper").classifier
    for album, found in zip(ALBUMS, scores(huber, y=y)[0], strict=True):
        model = sm.RLM(y[0].astype(float), rows(album).T, sm.robust.norms.HuberT(huber.gamma))
        theirs = model.fit(start_scale=y.size**-0.5, update_scale=False, maxiter=200)
        assert np.exp(-found) == pytest.approx(np.linalg.norm(theirs.resid), abs=1e-3)


@pytest.mark.parametrize("variant", ["default", "paper"])
def test_ipcr_agrees_with_scikit_learn(variant):
    recipe = parse(f"ipcrc:variant={variant},drop=2")
    components = PCA(39, svd_solver="full") if variant == "paper" else TruncatedSVD(40)
    w, y = (components.fit(X).transform(each)[:, 2:] for each in (X, rows(Y)))  # E28, E29
    errors = [
        LinearRegression(fit_intercept=False).fit(own.T, y.T).predict(own.T) - y.T  # E30, E31
        for own in np.split(w, 10)
    ]
    theirs = (np.linalg.norm(errors, axis=1) / np.linalg.norm(y, axis=1)).T
    albums = [projected(recipe.projection, album) for album in ALBUMS]
    ours = scores(recipe.classifier, albums, projected(recipe.projection))
    assert np.exp(-ours) == pytest.approx(theirs, abs=1e-3)


def test_tlrc_as_printed_is_e59_to_e62():
    covered = Y.copy()
    covered[:, 4:7] = 0.01
    found = np.exp(-scores(parse("tlrc:variant=paper").classifier, y=covered))
    for y, ours in zip(rows(unit_samples(covered)).astype(float), found, strict=True):
        theirs = []
        for x in X.reshape(10, 4, -1):
            e = sm.OLS(y, x.T).fit().resid
            pure = np.abs(e) / sm.robust.mad(e, c=0.6745, center=0) < 2.24
            theirs.append(np.sqrt(sm.OLS(y[pure], x.T[pure]).fit().ssr))
        assert ours == pytest.approx(theirs, rel=2e-3)


@pytest.mark.parametrize("cover", [np.s_[:6], np.s_[8:], np.s_[:, :5], np.s_[:, 7:]])
@pytest.mark.parametrize("shade", [0, 0.3])
def test_tlrc_finds_the_fit_of_the_pixels_that_are_not_covered(cover, shade):
    face = np.tensordot([0.4, 0.3, 0.2, 0.1], ALBUMS[0], 1)
    face += np.random.default_rng(0).normal(0, 1e-4, face.shape)
    bare = np.ones(face.shape, bool)
    face[cover], bare[cover] = shade, False
    y, bare = face.reshape(1, -1).astype(np.float32), bare.ravel()
    theirs = y[0] - sm.OLS(y[0, bare], X[:4, bare].T).fit().params @ X[:4]
    tlrc = parse("tlrc").classifier
    ours, _ = tlrc.residuals(refitter(tlrc.fit(ALBUMS[:1])["basis"], y), y, face.shape)
    assert ours[0, 0] == pytest.approx(theirs, abs=2e-4)
    assert np.abs(residual(y[0], X[:4]) - theirs).max() > 0.02


def test_src_solves_the_linear_programme():
    sparse, y = Sparse(iterations=5000), rows(Y[:1])
    x, e = sparse.code(sparse.fit(ALBUMS), y)
    dictionary = np.hstack([X.T, np.eye(y.size)])
    cost = np.r_[np.ones(len(X)), np.full(y.size, sparse.error)]
    best = linprog(np.r_[cost, cost], A_eq=np.hstack([dictionary, -dictionary]), b_eq=y[0])
    assert x @ X + e == pytest.approx(y, abs=1e-3)
    assert cost @ np.abs(np.r_[x[0], e[0]]) == pytest.approx(best.fun, rel=2e-3)


def test_pca_and_its_kernel_forms_agree_with_scikit_learn():
    theirs = np.abs(PCA(8, svd_solver="full").fit(X).transform(rows(Y)))
    assert np.abs(projected(Pca(8))) == pytest.approx(theirs, abs=1e-4)
    assert np.abs(projected(KernelPca(8, kernel="linear"))) == pytest.approx(theirs, abs=1e-3)
    gamma = 1 / (2 * np.median(pairwise_distances(X) ** 2))
    gaussian = KernelPCA(8, kernel="rbf", gamma=gamma).fit(X).transform(rows(Y))
    assert np.abs(projected(KernelPca(8))) == pytest.approx(np.abs(gaussian), abs=1e-3)


def test_lda_agrees_with_scikit_learn():
    albums = [projected(Pca(12), album) for album in ALBUMS]
    theirs = LinearDiscriminantAnalysis(solver="eigen").fit(np.concatenate(albums), owners(albums))
    ours = Lda(dims=4, shrink=1e-9).fit(albums)["axes"]
    assert subspace_angles(ours.T, theirs.scalings_[:, :4]).max() < 1e-3


@pytest.mark.parametrize(
    ("ours", "theirs"), [("l1", "l1"), ("l2", "l2"), ("linf", "chebyshev"), ("cosine", "cosine")]
)
def test_the_measures(ours, theirs):
    nearest = pairwise_distances(rows(Y), X, theirs).reshape(10, 10, 4).min(axis=2)
    assert np.exp(-scores(Nearest(ours))) == pytest.approx(nearest, abs=1e-4)


def test_the_error_matrices_are_e41_and_e42():
    albums = list(X.reshape(10, 4, -1))
    intra = np.array([residual(a[j], np.delete(a, j, 0)) for a in albums for j in range(4)])
    inter = np.array([residual(x, b) for a in albums for b in albums if b is not a for x in a])
    assert within_error(albums) == pytest.approx(intra.T @ intra / len(intra), abs=1e-7)
    assert between_error(albums) == pytest.approx(inter.T @ inter / len(inter), abs=1e-7)


def test_hampel_is_e58():
    deviations = np.array([2, 3, 3, 4, 4, 250]) - 3.5
    assert hampel(deviations, np.median(np.abs(deviations)))[-1] == pytest.approx(332.5, abs=0.05)


def test_the_learned_ratio_rises():
    ratios = [ratio for _, ratio in Learned().learn_filters(ALBUMS)]
    assert ratios[-1] > 1.1 * ratios[0]


def xie_descriptors(image, f, w):
    """Write out F·φ·W at each pixel, one to a row."""
    padded, descriptors = np.pad(image.astype(float), 2, "edge"), []
    for y, x in np.ndindex(image.shape):
        own = padded[y + 1 : y + 4, x + 1 : x + 4]
        moved = [padded[y + 1 + v :, x + 1 + h :][:3, :3] for v, h in EIGHT_NEIGHBOURS]
        descriptors.append((f @ np.array([(m - own).ravel() for m in moved]).T @ w.T).ravel())
    return np.array(descriptors)


@pytest.mark.parametrize(("l1", "l2"), [(2, 3), (7, 6)])
def test_the_filter_bank_and_its_scatters_are_xies_equations_1_and_2(l1, l2):
    rng = np.random.default_rng(0)
    f, w = rng.normal(size=(l1, 9)), rng.normal(size=(l2, 8))
    by_person = [ALBUMS[0], ALBUMS[1][:1], ALBUMS[2][:3]]
    filters = filter_bank(f, w)
    ours, theirs = patches(Y[:1]).reshape(-1, 25) @ filters.T, xie_descriptors(Y[0], f, w)
    assert ours @ ours.T == pytest.approx(theirs @ theirs.T, abs=1e-3)

    people = [np.array([xie_descriptors(i, f, w).ravel() for i in own]) for own in by_person]
    inter = [residual(x, b) for a in people for b in people if b is not a for x in a]
    intra = [residual(a[j], np.delete(a, j, 0)) for a in people[::2] for j in range(len(a))]
    found = [np.trace(filters @ s @ filters.T) for s in residual_scatters(by_person, filters)]
    assert found == pytest.approx([np.sum(np.square(d)) for d in (inter, intra)], rel=1e-3)


def test_a_shadow_changes_no_word_of_the_codebook_inside_it():
    learned, filters = Learned(codebook=8), filter_bank(np.eye(9), np.eye(8))
    words = np.random.default_rng(0).normal(size=(8, len(filters))).astype(np.float32)
    shaded = Y.copy()
    shaded[:, 7:] /= 16
    state = {"filters": filters, "words": words}
    lit, dark = (learned.describe(state, x).reshape(*Y.shape, 8)[:, 9:] for x in (Y, shaded))
    assert len(np.unique(lit.argmax(axis=-1))) > 1 and np.array_equal(lit, dark)
