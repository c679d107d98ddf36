# FGO²D as published.
_BASE_: [fgo2d_baseline, fgo2d_modules]
