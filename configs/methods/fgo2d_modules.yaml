# FGO²D's three modules, for any model: list this file after the model's in _BASE_.
MODEL:
  RGAM:
    ENABLED: true
  CBC:
    ENABLED: true
  ECL:
    ENABLED: true
