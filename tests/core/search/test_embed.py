"""`Search.identify` takes vectors from `embed`, and open files."""

import io

import numpy as np
import pytest

from facerec_cli import core
from tests.helpers import PROBES

FACE = PROBES / "s6/8.png"


def test_a_vector_gets_its_photos_name_and_no_higher_score(with_weights, photo_model, albums):
    names = []
    with core.Search(photo_model, main_only=True) as search:
        for photos in albums.values():
            (face,) = core.embed(photos[3], main_only=True)
            (by_photo,), (by_vector,) = map(search.identify, (photos[3], face.embedding))
            assert by_vector.person == by_photo.person and by_vector.score <= by_photo.score + 0.1
            assert (by_vector.image, by_vector.box) == ("<vector>", None)
            names.append(by_vector.person)
    assert names == [*list(albums)[:6], None, None]


@pytest.mark.parametrize("vector", [np.ones(5), np.zeros(128), np.full(128, np.nan)])
def test_a_malformed_vector_is_refused(with_weights, photo_model, vector):
    with core.Search(photo_model) as search, pytest.raises(core.FacerecError, match="128 finite"):
        search.identify(vector)


def test_a_method_that_needs_pixels_refuses_a_vector(plain_model):
    with core.Search(plain_model) as search, pytest.raises(core.FacerecError, match="pixels"):
        search.identify(np.ones(128))


def test_an_open_file_is_read_from_its_position_and_left_open(plain_model):
    with core.Search(plain_model) as search, open(FACE, "rb") as file, open(FACE) as text:
        (record,) = search.identify(file)
        assert (record.person, record.image, file.closed) == ("s6", str(FACE), False)
        (memory := io.BytesIO(b"header" + FACE.read_bytes())).seek(6)
        assert search.identify(memory)[0].score == record.score
        with pytest.raises(core.FacerecError, match="'rb'"):
            search.identify(text)
        file.close()
        assert search.identify(file)[0].status == "error"
