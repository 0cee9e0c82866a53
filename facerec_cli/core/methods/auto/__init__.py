"""The method `auto`: a network and three regressions, fused for each probe."""
