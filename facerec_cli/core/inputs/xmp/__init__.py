"""XMP: the names that photo managers keep in a photo, or in a sidecar beside it."""
