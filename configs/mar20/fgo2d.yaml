_BASE_: [baseline.yaml, fgo2d_modules]
OUTPUT_DIR: runs/mar20/fgo2d
