# FGO²D on the small model and its schedule, for a CPU.
_BASE_: [small, oriented, fgo2d_modules]
