"""From faces to arrays. One file for each kind of features."""
