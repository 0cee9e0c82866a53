"""Fit every constant that facerec ships, through its own code, and rewrite their files.

    python -m benchmarks.refit SCRATCH [PART...]

A PART is profile, gradients, fusion, discount, margin or mean-faces. With none named, all are
fitted. docs/accuracy.md and each JSON file record the data that they were fitted on. SCRATCH
keeps extracted faces and scores, so empty it after a change to the code. A new profile makes stored
methods stale by itself. After any other change, raise `STATE_VERSION`.
"""

import json
import sys
from pathlib import Path

import numpy as np

from facerec_cli.core.linalg import span
from facerec_cli.core.methods import components
from facerec_cli.core.vision.profile import SHIPPED

from . import corpus, fit_fusion, fit_margin, mean_faces
from .populations import photo_faces, sface_profile


def profile(scratch):
    """Fit SFace's profile, and write it with one field on each line."""
    fields = sface_profile(photo_faces(scratch)).to_dict()
    lines = (f" {json.dumps(name)}: {json.dumps(fields[name])}" for name in reversed(fields))
    (SHIPPED / "sface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def gradients(scratch):
    """Find the directions that all faces share, from the mean gradients of ORL, Yale B and LFW."""
    features, means = components.COMPONENTS["gradients"].features, []
    for name in (*corpus.STUDIO_SETS, "lfw"):
        data = corpus.load(name, scratch)
        clean = [face.sample for face in data.faces if face.condition == "clean"]
        portraits = components.portraits(clean[:: len(clean) // 400], data.alignment)
        means.append(
            features.describe_enrolled({}, components.resized(portraits, features.size)).mean(
                axis=0
            )
        )
    np.save(components.COMMON_GRADIENTS, span(np.array(means))[1])


PARTS = {
    "profile": profile,
    "gradients": gradients,
    "fusion": fit_fusion.refit,
    "discount": fit_fusion.refit_discount,
    "margin": lambda _: fit_margin.refit(),
    "mean-faces": mean_faces.refit,
}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
