"""MOVED TO facerec_cli/core/gallery/people.py."""

from .people import EnrolledFace, delete_faces, enrolled_faces

__all__ = ["EnrolledFace", "delete_faces", "enrolled_faces"]
