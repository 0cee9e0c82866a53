"""What every calibrator shares.

A calibrated score is in nats: a given stranger scores above s against a given person about once in
eˢ times. Searching N people at a false-positive identification rate f takes a threshold near
log(N / f).
"""

USUAL_FPIR = 0.01
