"""From raw scores to an answer: normalisation, fusion, calibration and the decision."""
