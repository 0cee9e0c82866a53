"""Import OpenCV safely from any thread. Use it as `lazy from ..opencv import cv2`.

While OpenCV loads, it briefly puts an incomplete module in `sys.modules`, which a second thread
would receive from `lazy import cv2`. Python's lock on this module makes that thread wait instead.

OpenCV also prints an error if a signal's handler interrupts its loading. Handlers run only on the
main thread, so another thread loads it.
"""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

with ThreadPoolExecutor(1) as _loader:
    _loader.submit(import_module, "cv2").result()

import cv2

__all__ = ["cv2"]
