"""From raw scores to an answer: calibration, fusion and the decision."""
