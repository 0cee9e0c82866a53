"""From pixels to faces: detection, alignment and the networks."""
