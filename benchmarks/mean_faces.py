"""Average the faces of each population that networks tend to confuse, for `gallery/networks.py`."""

from bisect import bisect
from collections import defaultdict

import numpy as np
from PIL import Image

from facerec_cli.core.gallery import networks
from facerec_cli.core.inputs.images import rgb
from facerec_cli.core.vision.embedder import sface

from . import corpus

AGE_LIMITS = (2, 5, 9, 15)


def population_of(face):
    """Name the population that a face belongs to, or return None."""
    if face.path.parts[0] == "rmfd":
        return "rmfd, bare" if face.path.name.startswith("bare") else "rmfd, masked"
    band = bisect(AGE_LIMITS, int(face.path.name[4:6]))
    return f"ages, band {band}" if band < len(AGE_LIMITS) else None


def mean_faces(faces):
    """Average each population's aligned faces, giving every person the same weight."""
    populations = defaultdict(lambda: defaultdict(list))
    for face in faces:
        if (name := population_of(face)) and face.sample.landmarks is not None:
            portrait = sface().align_face(face.sample.pixels, face.sample.landmarks)
            populations[name][face.person].append(rgb(portrait))
    print({name: len(people) for name, people in sorted(populations.items())})
    return [
        np.mean([np.mean(own, axis=0) for own in people.values()], axis=0).round().astype("u1")
        for _, people in sorted(populations.items())
    ]


def refit(scratch):
    sets = (corpus.load(name, scratch) for name in ("fgnet", "rmfd"))
    sheet = np.hstack(mean_faces(face for each in sets for face in each.faces))
    Image.fromarray(sheet).save(networks.MEAN_FACES, quality=95)
