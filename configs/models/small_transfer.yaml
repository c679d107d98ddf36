# `small`, trained to be taught more later: its trunk stays near ImageNet's, and it sees all turns.
_BASE_: small.yaml
INPUT:
  ROTATIONS: 4
SOLVER:
  BASE_LR: 0.0005
  MULTIPLIER:
    TRUNK: 0.1
