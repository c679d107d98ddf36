# FGO²D at the paper's settings. docs/methods.md says how each equation is read.
_BASE_: [fgo2d_baseline, fgo2d_modules]
