"""The data-driven descriptor of Xie, Chen and Chen. Numbers in brackets are their equations.

At each pixel, φ is a 9 x 8 matrix: the 3 x 3 patch of each of the 8 neighbours, minus the pixel's
own. The descriptor is F·φ·W, with learned filters F and weights W. All of it is linear in the
pixel's 5 x 5 patch, so it is applied as one bank of 5 x 5 filters, and the scatter of φ follows
from the scatter of the patches.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Array, Arrays, Size
from ..linalg import (
    TINY,
    generalised_eigenvectors,
    leave_one_out_coefficients,
    rows,
    span,
    unit,
    unit_samples,
)
from .base import Gallery
from .features import (
    EIGHT_NEIGHBOURS,
    GreyFeatures,
    cell_histograms,
    learn_codebook,
    nearest_word,
    training_images,
    with_mirror_images,
)
from .stages import Needs, choice, image_size, setting

SAMPLED_PEOPLE, SAMPLED_PHOTOS = 100, 8  # the most that `learn_from=sample` learns from
RIDGE = 1e-2


def _phi_of_patch() -> Array:
    """Return the linear map from a 5 x 5 patch to φ, the differences between its neighbours.

    The shape is 9 central pixels x 8 neighbours x 25 pixels of the patch.
    """
    pixel = np.eye(25).reshape(5, 5, 25)
    moved = [pixel[1 + y : 4 + y, 1 + x : 4 + x] - pixel[1:4, 1:4] for y, x in EIGHT_NEIGHBOURS]
    return np.stack(moved, axis=2).reshape(9, 8, 25)


PHI = _phi_of_patch()


def patches(images: Array) -> Array:
    """Return each pixel's 5 x 5 patch, as images x height x width x 25. The border is repeated.

    The pixel itself is subtracted. That changes no φ, and spares a flat patch the rounding noise
    that scaling to unit length would magnify.
    """
    padded = np.pad(images, ((0, 0), (2, 2), (2, 2)), "edge")
    windows = sliding_window_view(padded, (5, 5), axis=(1, 2))
    return windows.reshape(*images.shape, 25) - images[..., None]


def filter_bank(f: Array, w: Array) -> Array:
    """Combine F and W into filters on the 5 x 5 patch, one to a row.

    At most 24 of the l1 x l2 filters are independent. The bank is rotated to leave out the rest,
    which changes no length or angle between descriptors.
    """
    singular_values, basis = span(np.einsum("ai,ijp,bj->abp", f, PHI, w).reshape(-1, 25))
    return (singular_values[:, None] * basis).astype(np.float32)


def residual_scatters(images_by_person: Sequence[Array], filters: Array) -> tuple[Array, Array]:
    """Return the 25 x 25 scatters of the patches of d_inter (2) and of d_intra (1).

    α and β are fitted on the descriptors that `filters` give. Each residual is a combination r of
    the gallery's images, so the sum of r·rᵀ stands for all the pairs of an image and a person.
    """
    images = np.concatenate(images_by_person)
    descriptors = np.concatenate([rows(patches(own) @ filters.T) for own in images_by_person])
    gram = (descriptors @ descriptors.T).astype(np.float64)
    people = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, images_by_person)]))]

    inter, intra = len(people) * np.eye(len(images)), np.zeros_like(gram)
    for own in people:
        beta = gram[:, own] @ np.linalg.pinv(gram[own, own], 1e-6)  # every image on this person
        inter[:, own] -= beta
        inter[own] -= beta.T
        inter[own, own] += beta.T @ beta
        if (count := own.stop - own.start) > 1:
            residuals = np.eye(count) - leave_one_out_coefficients(descriptors[own])  # I − α
            intra[own, own] = residuals.T @ residuals

    def scatter(outer_products: Array) -> Array:
        mixed = np.tensordot(outer_products, images, 1)
        pairs = ((patches(images[own]), patches(mixed[own])) for own in people)
        return np.sum([a.reshape(-1, 25).T @ b.reshape(-1, 25) for a, b in pairs], axis=0)

    return scatter(inter), scatter(intra)


@dataclass(frozen=True)
class Learned(GreyFeatures):
    """Xie's descriptor at every pixel, either as it is or quantised by a codebook."""

    needs: ClassVar[Needs] = Needs(people=2, most_faces=5_000)
    size: Size = image_size(28, 28)
    l1: int = setting(3, 1, 9)  # rows of F
    l2: int = setting(3, 1, 8)  # columns of W
    rounds: int = setting(3, 0, 50)  # with 0, nothing is learned and all of φ is kept
    codebook: int = setting(0, 0, 1_000)  # its number of words; 0 keeps the descriptor dense
    cell: int = setting(1, 1, 128)  # the side of the cells in which words are counted, in pixels
    learn_from: str = choice("sample", "all")
    # A dense descriptor is divided by this power of its length, so that shadows count too.
    damping: float = setting(0.5, 0, 1)
    mirror: str = choice("yes", "no")  # whether each gallery photo is also enrolled mirrored

    @property
    def is_image(self) -> bool:
        return not self.codebook

    def fit(self, gallery: Gallery) -> Arrays:
        """Learn the filters, and then the codebook if there is to be one."""
        limits = SAMPLED_PEOPLE, SAMPLED_PHOTOS
        if self.learn_from == "all":
            limits = len(gallery.people), max(gallery.photos)
        by_person = [unit_samples(own) for own in training_images(gallery, self.size, *limits)]
        *_, (filters, _) = self.learn_filters(by_person)
        if not self.codebook:
            return {"filters": filters}
        descriptors = np.concatenate([unit(patches(own) @ filters.T) for own in by_person])
        words = learn_codebook(descriptors.reshape(-1, len(filters)), self.codebook)
        return {"filters": filters, "words": words}

    def learn_filters(self, images_by_person: Sequence[Array]) -> Iterator[tuple[Array, float]]:
        """Yield the filter bank and its ratio J (3), at the start and after each round.

        A round solves for F with W fixed, and then for W with F fixed. If nobody has two photos,
        d_intra is zero and the rounds maximise d_inter alone.
        """
        f, w = np.eye(9), np.eye(8)
        for _ in range(self.rounds + 1):
            filters = filter_bank(f, w)
            scatters = residual_scatters(images_by_person, filters)
            inter, intra = (np.trace(filters @ scatter @ filters.T) for scatter in scatters)
            yield filters, float(inter / max(intra, TINY))
            of_phi = [np.einsum("ijp,pq,klq->ijkl", PHI, s, PHI, optimize=True) for s in scatters]
            between, within = (np.einsum("ijkl,jl->ik", s, w.T @ w) for s in of_phi)
            f = generalised_eigenvectors(between, within, self.l1, RIDGE)
            f /= np.linalg.norm(f)
            between, within = (np.einsum("ijkl,ik->jl", s, f.T @ f) for s in of_phi)
            w = generalised_eigenvectors(between, within, self.l2, RIDGE)
            w /= np.linalg.norm(w)

    def describe(self, state: Arrays, images: Array) -> Array:
        """Filter each image, and return its descriptors or their cell histograms of words."""
        descriptors = patches(unit_samples(images)) @ state["filters"].T
        if not self.codebook:
            lengths = np.linalg.norm(descriptors, axis=-1, keepdims=True)
            return unit_samples(descriptors / np.maximum(lengths, TINY) ** self.damping)
        # At any other length, the words would encode brightness.
        codes = nearest_word(unit(descriptors), state["words"])
        return cell_histograms(codes, len(state["words"]), self.cell)

    def describe_enrolled(self, state: Arrays, images: Array) -> Array:
        return self.describe(state, with_mirror_images(images) if self.mirror == "yes" else images)
