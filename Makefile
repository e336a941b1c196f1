# Each target makes the virtual environment that it needs.
PYTHON ?= python3
TORCH ?= torch==2.13.0
PYTHONS ?= python3.10 python3.15
FAIRSEQ2 ?= 0.6 0.8.1
BIN := .venv/bin

.PHONY: demo test test-processes test-slow test-slow-together test-slow-alone test-slurm test-gpu test-fairseq2 test-cpython test-installs test-all lint format docs readme fuzz bench benchmarks score

demo: .venv-demo/ready
	.venv-demo/bin/runvitals run -- .venv-demo/bin/python examples/demo.py

test: .venv/ready
	$(BIN)/pytest -n logical --maxprocesses 8 --dist worksteal tests/quick

# They mostly wait, so there are more workers than cores.
test-processes: .venv/ready
	$(BIN)/pytest -n 4 --dist worksteal tests/processes

test-slow: test-slow-together test-slow-alone

# A file stays on one worker, so that it starts one browser, or one Ray cluster at a time.
test-slow-together: .venv/ready-torch
	$(BIN)/pytest -n 3 --dist loadfile -m 'not alone' tests/slow

test-slow-alone: .venv/ready-torch
	$(BIN)/pytest -m alone tests/slow

# CI runs only a few, with SLURM_TESTS='-m in_ci'.
test-slurm: .venv/ready-torch
	$(BIN)/pytest $(SLURM_TESTS) tests/slurm

test-gpu: .venv/ready-torch
	$(BIN)/pytest tests/gpu

# Not in CI: each release needs an environment of its own, of about 7 GB.
test-fairseq2: $(FAIRSEQ2:%=.venv-fairseq2-%/ready)
	for release in $(FAIRSEQ2); do .venv-fairseq2-$$release/bin/pytest tests/fairseq2 || exit; done

# Not in CI: it needs a Python with its `test` package. Name one with PYTHON=.
test-cpython:
	$(PYTHON) tools/cpython_tests.py $(PYTHON)

# Not in CI: it needs the oldest and the newest Python. Name them with PYTHONS=.
test-installs: .venv/ready
	$(BIN)/pip install --quiet uv
	PYTHONS='$(PYTHONS)' $(BIN)/pytest tests/installs

test-all: test test-processes test-slow test-slurm test-gpu

lint: .venv/ready-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/ready-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: .venv/ready
	$(BIN)/python tools/metric_reference.py > docs/reference/metrics.md

# The peers get no network. For options, try BENCH=--help.
bench: .venv-bench/ready
	unshare --map-root-user --net .venv-bench/bin/python benchmarks/peers/compare.py $(BENCH)

fuzz: .venv/ready
	$(BIN)/pip install --quiet atheris
	$(BIN)/python tools/fuzz.py

readme: .venv/ready-torch
	$(BIN)/python tools/readme_pictures.py

benchmarks: .venv/ready-torch
	for name in in_job_cost callback_cost start_cost recorder_cost many_processes probe_cost holder_cost no_device_cost long_recording cluster_cost top_cost list_cost; do $(BIN)/python benchmarks/$$name.py || exit; done

# Needs gcc and g++, and downloads two small models. For options, try SCORE=--help.
score: .venv/ready-score
	$(BIN)/python benchmarks/findings/score.py $(SCORE)

.venv-bench/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet mlflow nvitop psrecord resource-tracker scipy wandb --editable '.[pandas]'
	touch $@

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv-fairseq2-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet 'fairseq2==$*' tensorboard pytest --editable .
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

.venv/ready-lint: .venv/ready
	$(BIN)/pip install --quiet --editable '.[lint]'
	touch $@

.venv/ready-torch: .venv/ready
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[test-slow]'
	touch $@

.venv/ready-score: .venv/ready
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[score]'
	touch $@
