import pytest

from tests.helpers import GALLERY, make_gallery


@pytest.fixture(scope="package")
def small_gallery(tmp_path_factory):
    """Two photos of each sample person. Finding the gallery's faces is most of a test's time."""
    people = [folder.name for folder in GALLERY.iterdir()]
    return make_gallery(tmp_path_factory.mktemp("small") / "gallery", people, 2)
