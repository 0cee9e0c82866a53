"""From features to a score for each person."""
