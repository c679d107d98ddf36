# `adapt` without `--model`: `best`, for longer, on a trunk that has seen only ImageNet.
# A head that starts from nothing scores lower, so its thresholds are lower too.
# This file's own keys also hold when `best` adds to such a model.
_BASE_: [small, best.yaml]
SURVEY:
  SURE: 0.7
  DOUBTFUL: 0.2
TEST:
  MIN_SCORE: 0.5
SOLVER:
  SCALE:
    MIN_ITER: 600
