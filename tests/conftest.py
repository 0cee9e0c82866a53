import compileall
import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

os.environ.update(
    FACEREC_OFFLINE="1",
    XDG_CACHE_HOME=os.path.join(tempfile.gettempdir(), "facerec-tests-cache"),
    OPENBLAS_NUM_THREADS="1",
    OPENCV_FOR_THREADS_NUM="1",
    OPENCV_LOG_LEVEL="OFF",
)
for inherited in ("FACEREC_WEIGHTS", "FACEREC_MODEL", "FACEREC_INDEX", "FACEREC_DEBUG"):
    os.environ.pop(inherited, None)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.helpers")

from tests.helpers import GALLERY, ROOT, SHARED, Command, need  # noqa: E402

# With PYTHONDONTWRITEBYTECODE, each of thousands of commands would compile the package again.
compileall.compile_dir(ROOT / "facerec_cli", quiet=1)


@pytest.fixture(scope="session")
def shared():
    need(SHARED, "the folder FACEREC_TEST_DATA")
    return SHARED


@pytest.fixture(scope="session")
def plain():
    """The command, with no weights to be had."""
    return Command()


@pytest.fixture(scope="session")
def full(shared):
    """The command, with the weights."""
    return Command(FACEREC_WEIGHTS=str(shared / "weights"))


@pytest.fixture
def with_weights(shared, monkeypatch):
    """The library has the weights, for one test."""
    monkeypatch.setattr("facerec_cli.core.vision.weights.loaded", {})
    monkeypatch.setenv("FACEREC_WEIGHTS", str(shared / "weights"))


@pytest.fixture(scope="session")
def plain_model(plain, tmp_path_factory):
    model = tmp_path_factory.mktemp("plain") / "model"
    plain("enroll", GALLERY, "-m", model)
    return model


@pytest.fixture(scope="session")
def crop_model(full, tmp_path_factory):
    model = tmp_path_factory.mktemp("crops") / "model"
    full("enroll", GALLERY, "-m", model)
    return model


@pytest.fixture(scope="session")
def albums(shared):
    """The photos of eight people of LFW, by name."""
    people = (person for person in sorted((shared / "data/lfw").iterdir()))
    large = [person for person in people if len(list(person.iterdir())) >= 8][:8]
    return {person.name: sorted(person.iterdir()) for person in large}


@pytest.fixture(scope="session")
def photo_gallery(albums, tmp_path_factory):
    """Three photos each of the first six."""
    folder = tmp_path_factory.mktemp("photos") / "gallery"
    for name, photos in list(albums.items())[:6]:
        (folder / name).mkdir(parents=True)
        for photo in photos[:3]:
            shutil.copyfile(photo, folder / name / photo.name)
    return folder


@pytest.fixture(scope="session")
def photo_model(full, photo_gallery):
    model = photo_gallery.with_name("model")
    full("enroll", photo_gallery, "-m", model)
    return model


@pytest.fixture(scope="session")
def subject(albums):
    """Someone in `photo_model`, and a photo of them that is not."""
    name, photos = next(iter(albums.items()))
    return name, photos[3]
