"""Annotated copies number each face, with labels that stay legible in a crowd."""

from itertools import combinations
from pathlib import PurePath

import numpy as np
import pytest
from PIL import ImageDraw

from facerec_cli.core import Record
from facerec_cli.core.inputs.images import Picture
from facerec_cli.report.files import Folder
from facerec_cli.report.pictures import annotate


@pytest.fixture
def drawn(monkeypatch):
    """Record each text that is drawn, with the rectangle that its ink takes."""
    texts, draw_text = [], ImageDraw.ImageDraw.text

    def spy(self, position, text, fill, font, anchor):
        texts.append((text, self.textbbox(position, text, font, anchor)))
        draw_text(self, position, text, fill, font, anchor)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", spy)
    return texts


def draw(boxes, names):
    records = [
        Record("a.jpg", "match" if name else "unknown", name, box=tuple(box), face=number)
        for number, (box, name) in enumerate(zip(boxes, names, strict=True), 1)
    ]
    return annotate(Picture(np.zeros((600, 800, 3), np.uint8)), records)


def test_a_label_gives_the_faces_number_and_name(drawn):
    draw([(100, 100, 80, 80), (400, 100, 80, 80)], [None, "Ada"])
    assert {text for text, _ in drawn} == {"1 unknown", "2 Ada"}


@pytest.mark.parametrize("seed", range(4))
def test_in_a_crowd_every_label_is_inside_the_image_and_clear_of_the_others(drawn, seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(-10, (790, 150 * seed + 20), (120, 2)).tolist()
    names = [None if number % 4 else "Ada Lovelace" for number in range(120)]
    draw([(x, y, 24, 30) for x, y in corners], names)
    assert sorted(int(text.split()[0]) for text, _ in drawn) == list(range(1, 121))
    rectangles = [rectangle for _, rectangle in drawn]
    assert all(min(a) >= 0 and a[2] <= 800 and a[3] <= 600 for a in rectangles)
    for a, b in combinations(rectangles, 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]


def test_a_long_name_is_shortened_between_characters(tmp_path):
    folder = Folder(tmp_path)
    names = [folder.add(PurePath("照" * 80), ".jpg", b"x").name for _ in range(2)]
    assert names == ["照" * 66 + ".jpg", "照" * 66 + "-2.jpg"]
