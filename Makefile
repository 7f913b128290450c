PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PYTEST := $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal
# Ray and PySpark get an environment of their own, which also sees the packages of .venv.
CLUSTERS := .venv/clusters
SITE := -c 'import site; print(site.getsitepackages()[0])'

.PHONY: help install demo test test-slow quality style docs bench gpu-check js-check cluster-check

help:  ## List the targets
	@grep -E '^[a-z-]+:.*##' Makefile | sed -E 's/:.*## /\t/'

install: $(READY)  ## Set up .venv from the pinned constraints

$(READY): setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt torch
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev,documents,endpoint,onnx,qlora,search,serve]"
	touch $@

demo: $(READY)  ## Build a detector from Python's own documentation and its mirrors
	$(BIN)/accelerate launch --num_processes 1 --num_machines 1 --mixed_precision no --dynamo_backend no recipes/demo.py

test: $(READY)  ## Run the tests; they need no network
	$(PYTEST) -m "not slow"

test-slow: $(READY)  ## Run the slowest tests, most of which start further processes or trace a graph
	$(PYTEST) -m slow

quality: $(READY)  ## Check with ruff and mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

style: $(READY)  ## Rewrite the code in the project's style
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: $(READY)  ## Write the manual's two generated pages anew
	$(BIN)/python docs/generate.py

bench: $(READY)  ## Compare speeds: make bench DOCUMENTS=train.jsonl TWEETS=train.csv
	$(BIN)/python -m benchmarks --documents "$(DOCUMENTS)" --tweets "$(TWEETS)" $(BENCH_FLAGS)

gpu-check: $(READY)  ## Train, save and predict at real size on a GPU, and check against the CPU; tiny without one
	$(BIN)/python -m benchmarks.gpu_check $(GPU_CHECK_FLAGS)

js-check: $(READY)  ## Run a stock export under transformers.js; needs Node
	$(BIN)/python -m benchmarks.transformers_js

$(CLUSTERS)/.ready: $(READY)
	$(BIN)/python -m venv $(CLUSTERS)
	$(BIN)/python $(SITE) > "$$($(CLUSTERS)/bin/python $(SITE))/project.pth"
	$(CLUSTERS)/bin/pip install --quiet --no-compile "ray[data]==2.61.0" pyspark==4.3.0
	touch $@

cluster-check: $(CLUSTERS)/.ready  ## Run the manual's Ray and Spark examples with two local workers; slow, and needs Java
	$(CLUSTERS)/bin/python -m benchmarks.cluster_check
