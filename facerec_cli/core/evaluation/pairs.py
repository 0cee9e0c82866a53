"""Measure verification on a list of pairs: LFW's pairs.txt, or a CSV of `a`, `b` and `same`."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import FacerecError
from ..inputs.sources import Path, Source
from ..parallel.threads import Workers
from ..scoring.decision import ERROR, NO_FACE, USUAL_FMR
from ..search.verify import Verification, Verifier
from .protocols import read_lines, read_rows, require_folder, resolve_path

COLUMNS = ("a", "b", "same")
BOOLEAN_WORDS = dict.fromkeys(("1", "1.0", "true", "yes", "same"), True) | dict.fromkeys(
    ("0", "0.0", "false", "no", "different"), False
)
LFW_PAIR = re.compile(r"(\S+)\s+(\d{1,9})\s+(?:(\S+)\s+)?(\d{1,9})")
LFW_HEADER = re.compile(r"(?:(\d{1,9})\s+)?(\d{1,9})")  # folds, and pairs of each kind in a fold
USUAL_FOLDS = 10


class Pair(NamedTuple):
    """The paths of two images, and whether they show the same person."""

    a: str
    b: str
    same: bool
    fold: str = ""


@dataclass
class PairEvaluation:
    """The pairs that were verified, and the answer for each of them."""

    pairs: list[Pair]
    answers: list[Verification]
    fmr: float
    errors: dict[str, str]  # why each unreadable image could not be read, by path

    def record(self) -> dict[str, Any]:
        """Count the pairs accepted at `fmr`, and compute the accuracy as papers report it."""
        same = np.array([pair.same for pair in self.pairs])
        statuses = np.array([answer.status for answer in self.answers])
        accepted = np.array([bool(answer) for answer in self.answers])
        scores = np.array([-np.inf if each.score is None else each.score for each in self.answers])
        right = cross_validated(scores, same, _assign_folds(self.pairs), statuses != ERROR)
        return {
            "total": len(same),
            "errors": int(np.sum(statuses == ERROR)),
            "no_face": int(np.sum(statuses == NO_FACE)),
            **pair_counts(same, accepted),
            "fmr": self.fmr,
            "accuracy": None if right is None else round(float(right.mean()), 6),
        }


def evaluate_pairs(
    dataset: Path,
    pairs: Path,
    *,
    fmr: float = USUAL_FMR,
    network: Path | None = None,
    detector: str = "auto",
    workers: Workers | None = None,
) -> PairEvaluation:
    """Verify each pair in the file `pairs`, whose paths start from the folder `dataset`.

    Each image is read once. The other parameters follow the options of `facerec verify`.
    """
    listed, workers = read_pairs(os.fspath(pairs), os.fspath(dataset)), workers or Workers()
    paths = list(dict.fromkeys(path for pair in listed for path in pair[:2]))
    if not any(map(os.path.exists, paths)):
        raise FacerecError(f"{dataset} holds none of the images of {pairs}, such as {paths[0]}")
    verifier = Verifier.of(fmr, network, detector)
    found = workers.spread(verifier.main_face, map(workers.sendable, map(Source, paths)))
    faces = dict(zip(paths, workers.progress(found, "Embedding", len(paths)), strict=True))
    answers = [verifier.compare(faces[pair.a], faces[pair.b]) for pair in listed]
    errors = {path: face.error for path, face in faces.items() if face.error}
    return PairEvaluation(listed, answers, fmr, errors)


def pair_counts(same: Array, accepted: Array) -> dict[str, int]:
    """Count the genuine and the impostor pairs, and how many of each were accepted."""
    return {
        "same_pairs": int(same.sum()),
        "same_accepted": int(accepted[same].sum()),
        "different_pairs": int(np.sum(~same)),
        "different_accepted": int(accepted[~same].sum()),
    }


def cross_validated(scores: Array, same: Array, folds: Array, readable: Array) -> Array | None:
    """Return whether each pair is judged rightly at the threshold that suits the other folds best.

    An unreadable pair counts as wrong. Return None if there are not two folds with readable pairs.
    """
    right = np.zeros(len(scores), bool)
    for fold in np.unique(folds):
        held_out, others = folds == fold, (folds != fold) & readable
        if not others.any():
            return None
        threshold = _best_threshold(scores[others], same[others])
        right[held_out] = (scores[held_out] > threshold) == same[held_out]
    return right & readable


def _best_threshold(scores: Array, same: Array) -> float:
    """Find the threshold with the fewest errors. A pair with no face is below every threshold."""
    values = np.unique(scores[np.isfinite(scores)])
    thresholds = np.concatenate([[-np.inf], (values[1:] + values[:-1]) / 2, [np.inf]])
    genuine_refused, impostors_refused = (
        np.searchsorted(np.sort(scores[kind]), thresholds, "right") for kind in (same, ~same)
    )
    return float(thresholds[np.argmax(impostors_refused - genuine_refused)])


def _assign_folds(pairs: list[Pair]) -> Array:
    """Return each pair's fold. If the file has none, spread both kinds of pair evenly over ten."""
    if len({pair.fold for pair in pairs}) > 1:
        return np.array([pair.fold for pair in pairs])
    same = np.array([pair.same for pair in pairs])
    return np.where(same, np.cumsum(same), np.cumsum(~same)) % USUAL_FOLDS


def read_pairs(file: str, dataset: str) -> list[Pair]:
    """Read a list of pairs in either format. Its paths start from the folder `dataset`."""
    require_folder(dataset)
    lines = read_lines(file)
    filled = [(n, text.strip()) for n, text in enumerate(lines, 1) if text.strip()]
    is_lfw = filled and any(form.fullmatch(filled[0][1]) for form in (LFW_HEADER, LFW_PAIR))
    pairs = list(_parse_lfw(file, filled) if is_lfw else _parse_csv(file, lines))
    if not pairs:
        raise FacerecError(f"{file} lists no pair")
    return [p._replace(a=resolve_path(dataset, p.a), b=resolve_path(dataset, p.b)) for p in pairs]


def _parse_lfw(file: str, lines: list[tuple[int, str]]) -> Iterator[Pair]:
    """Parse the numbered lines of LFW's pairs.txt, whose header gives the size of a fold."""
    header = LFW_HEADER.fullmatch(lines[0][1])
    rows = lines[1:] if header else lines
    fold_size = 2 * int(header[2]) if header and int(header[2]) else len(rows)
    for index, (line, text) in enumerate(rows):
        if not (match := LFW_PAIR.fullmatch(text)):
            raise FacerecError(f"{file}, line {line}: neither 'NAME N N' nor 'NAME N NAME N'")
        name, number, other, other_number = match.groups()
        a, b = (
            os.path.join(person, f"{person}_{int(n):04}.jpg")
            for person, n in ((name, number), (other or name, other_number))
        )
        yield Pair(a, b, other in (None, name), str(index // fold_size))


def _parse_csv(file: str, lines: list[str]) -> Iterator[Pair]:
    """Parse a CSV file with the columns `a`, `b`, `same` and, optionally, `fold`."""
    for line, row in read_rows(file, lines, COLUMNS):
        same = BOOLEAN_WORDS.get(row["same"].lower())
        if same is None or not (row["a"] and row["b"]):
            raise FacerecError(f"{file}, line {line}: give two paths, and 1 or 0 for same")
        yield Pair(row["a"], row["b"], same, row.get("fold", ""))
