PYTHON = $(if $(filter Windows_NT,$(OS)),python,python3)
BIN = .conda/bin
CODE = examples fsdet tests tools setup.py

# Options, as in `make demo DATA=path/to/labels NOVEL=airplane,ship`. See docs/install.md.
BUILD =
DATA =
NOVEL =
OUT = runs/demo
ARGS =

# These would bring another Python's packages into the environment.
unexport PYTHONPATH PYTHONHOME

.PHONY: demo test stress bench bench-scene env

demo: env
	$(BIN)/fsdet demo --out "$(OUT)" --overwrite$(if $(DATA), --data "$(DATA)")$(if $(NOVEL), --novel "$(NOVEL)")

test: env
	$(BIN)/ruff check $(CODE)
	$(BIN)/ruff format --check $(CODE)
	$(BIN)/python -m mypy
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

stress: env
	FUZZ_ROUNDS=1200 $(BIN)/python -m pytest tests/stress tests/data/test_fuzz.py tests/test_fuzz_inputs.py $(ARGS)

bench: .peers/requirements.txt
	$(BIN)/python -m tools.benchmark $(ARGS)

bench-scene: .peers/requirements.txt
	$(BIN)/python -m tools.benchmark.scene_speed $(ARGS)

# The benchmarks' peers stay out of the environment. The copy of the list marks a finished install.
.peers/requirements.txt: tools/benchmark/peers/requirements.txt | env
	rm -rf .peers
	$(BIN)/python -m pip install --quiet --no-deps --target .peers --requirement $<
	cp $< $@

env:
	@$(PYTHON) tools/make_env.py $(BUILD)
