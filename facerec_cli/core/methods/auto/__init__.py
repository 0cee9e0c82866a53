"""The method `auto`: a network and three regressions, weighed for each probe."""
