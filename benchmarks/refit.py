"""Fit every constant that facerec ships, through its own code, and rewrite their files.

    python -m benchmarks.refit SCRATCH [profile] [fusion] [margin]

Each file records what it was fitted on. A new profile makes stored methods stale by itself; after
any other change, raise `STATE_VERSION`.
"""

import json
import sys
from pathlib import Path

from facerec_cli.core.vision.profile import SHIPPED

from . import fit_fusion, fit_margin
from .populations import photo_faces, sface_profile


def profile(scratch):
    fields = sface_profile(photo_faces(scratch)).to_dict()
    lines = (f" {json.dumps(name)}: {json.dumps(fields[name])}" for name in reversed(fields))
    (SHIPPED / "sface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    parts = {"profile": profile, "fusion": fit_fusion.refit, "margin": lambda _: fit_margin.refit()}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
