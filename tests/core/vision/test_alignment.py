import numpy as np
import pytest
from PIL import Image

from facerec_cli.core.arrays import Size
from facerec_cli.core.inputs.images import Picture
from facerec_cli.core.vision.alignment import Alignment, CropGeometry
from facerec_cli.core.vision.extractor import FaceExtractor
from facerec_cli.core.vision.geometry import TEMPLATE
from tests.helpers import GALLERY


@pytest.mark.parametrize(
    ("pattern", "aligned"),
    [
        ("orl/*/[1-3].pgm", True),
        ("yaleb/*/*A+0[01]0E+00.png", True),
        ("cfp/*/frontal0[1-3].jpg", False),
        ("rmfd/*/bare*", False),
    ],
)
def test_crops_from_the_web_are_not_taken_for_aligned(monkeypatch, shared, pattern, aligned):
    monkeypatch.setenv("FACEREC_WEIGHTS", str(shared / "weights"))
    extractor = FaceExtractor.named("yunet", None)
    files = sorted((shared / "data").glob(pattern))[:30]
    found = [extractor.detect(Picture(file.read_bytes())) for file in files]
    geometries = [CropGeometry.of(whole or faces[0]) for whole, faces in found]
    assert len(files) == 30 and Alignment.of(geometries).crops == aligned


def test_declared_crops_may_scatter():
    shifts = np.random.default_rng(0).uniform(-0.25, 0.25, (20, 2))
    for declared in (False, True):
        crops = [CropGeometry(Size(112, 112), TEMPLATE / 112 + shift, declared) for shift in shifts]
        assert Alignment.of(crops).crops == declared


def test_without_weights_crops_of_several_sizes_stay_crops():
    extractor, geometries = FaceExtractor.named("haar", None), []
    for number, file in enumerate(sorted(GALLERY.glob("*/1.png"))[:6]):
        pixels = np.asarray(Image.open(file).resize((92 + 9 * number, 112 + 11 * number)))
        geometries.append(CropGeometry.of(extractor.detect(Picture(pixels)).whole))
    assert Alignment.of(geometries).crops
