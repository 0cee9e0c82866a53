"""MOVED TO facerec_cli/core/scoring/decision.py."""

from .cosines import deviations_of, nats_of
from .decision import USUAL_FMR, USUAL_FPIR

__all__ = ["USUAL_FMR", "USUAL_FPIR", "deviations_of", "nats_of"]
