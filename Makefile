PYTHON = $(if $(filter Windows_NT,$(OS)),python,python3)
BIN = .conda/bin
CODE = fsdet tests tools setup.py

# Options, as in `make demo DATA=path/to/labels NOVEL=airplane,ship`. See docs/install.md.
BUILD =
DATA =
NOVEL =
OUT = runs/demo
ARGS =

# These would bring another Python's packages into the environment.
unexport PYTHONPATH PYTHONHOME

.PHONY: demo test bench env

demo: env
	$(BIN)/fsdet demo --out "$(OUT)" --overwrite$(if $(DATA), --data "$(DATA)")$(if $(NOVEL), --novel "$(NOVEL)")

test: env
	$(BIN)/ruff check $(CODE)
	$(BIN)/ruff format --check $(CODE)
	$(BIN)/python -m mypy
	$(BIN)/python -m pytest $(ARGS)

bench: env
	$(BIN)/python -m tools.benchmark $(ARGS)

env:
	@$(PYTHON) tools/make_env.py $(BUILD)
