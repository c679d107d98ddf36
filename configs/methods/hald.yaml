# HALD-FSOD as published: HALF's multipliers, AMECC and LADCW.
_BASE_: tfa_cos.yaml
MODEL:
  AMECC:
    ENABLED: true
    MARGIN: 0.2
  LADCW:
    ENABLED: true
    MOMENTUM: 0.9
SOLVER:
  MULTIPLIER:
    RPN: 1.0
    BOX_HEAD: 0.1
