"""Explain a failure that comes from OpenCV's wheels, which all install the one folder `cv2`."""

from importlib.metadata import distributions

OURS = "opencv-contrib-python-headless"
RIVALS = ("opencv-python", "opencv-python-headless", "opencv-contrib-python")


def opencv_remedy(error: Exception) -> str | None:
    """None unless `cv2` raised this error, and its installation is in doubt."""
    is_broken = isinstance(error, ImportError | AttributeError) and (
        "cv2" in str(error) or str(error.name).startswith("cv2")
    )
    if not is_broken and type(error).__module__ != "cv2":
        return None
    rivals = " ".join(name for name in RIVALS if any(distributions(name=name)))
    reinstall = f"pip install --force-reinstall {OURS}"
    if rivals:
        return f"{rivals} has overwritten OpenCV; run `pip uninstall {rivals}`, then `{reinstall}`"
    return f"OpenCV is damaged ({error}); run `{reinstall}`" if is_broken else None
