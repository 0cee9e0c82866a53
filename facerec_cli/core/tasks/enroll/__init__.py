"""Enrolment: from folders of labelled photos to a model."""
