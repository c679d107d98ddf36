_BASE_: [baseline.yaml, fgo2d_modules]
OUTPUT_DIR: runs/fair1m/fgo2d
