# `adapt` without `--model`: `best`, for longer, on a trunk that has seen only ImageNet.
_BASE_: [small, best.yaml]
SOLVER:
  SCALE:
    MIN_ITER: 800
TEST:
  MIN_SCORE: 0.5
