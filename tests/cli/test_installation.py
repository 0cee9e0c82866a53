import os

import pytest

from tests.helpers import make_gallery

# A wheel may need a display or lack what we call, and its removal leaves `cv2` empty.
NEEDS_A_DISPLAY = "raise ImportError('libGL.so.1: cannot open shared object file', name='cv2')"


@pytest.mark.parametrize(
    ("module", "rival", "remedy"),
    [
        (NEEDS_A_DISPLAY, "opencv_python", "pip uninstall opencv-python`"),
        ("", "opencv_python_headless", "pip uninstall opencv-python-headless`"),
        ("", "unrelated", "damaged"),
    ],
)
def test_an_overwritten_opencv_names_the_package_to_remove(plain, tmp_path, module, rival, remedy):
    site = tmp_path / "site"
    (site / f"{rival}-5.1.dist-info").mkdir(parents=True)
    (site / "cv2.py").write_text(module)
    gallery = make_gallery(tmp_path / "g", ["s5"], photos=1)
    path = os.pathsep.join(filter(None, [str(site), plain.env().get("PYTHONPATH")]))
    line = plain.refuses("enroll", gallery, "-m", tmp_path / "m", env={"PYTHONPATH": path})
    assert remedy in line and "--force-reinstall opencv-contrib-python-headless" in line
