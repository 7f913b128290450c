PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: help install demo test quality style bench

help:  ## List the targets
	@grep -E '^[a-z]+:.*##' Makefile | sed -E 's/:.*## /\t/'

install: $(READY)  ## Set up .venv from the pinned constraints

$(READY): setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,documents,endpoint,onnx,qlora,search,serve]"
	touch $@

demo: $(READY)  ## Train on the packaged sample, and print predictions
	$(BIN)/accelerate launch --num_processes 1 recipes/pan.py --config recipes/configs/pan-demo.yaml
	printf '%s\n' \
		"Missed the last train so I kipped on my cousin's floor, and his cat sat on my head till about five, which was just great honestly." \
		"Missed the last train again. Reliable evening services play a vital role in connecting communities, offering numerous benefits for residents and visitors alike." \
		| $(BIN)/hf-detect predict out/demo -

test: $(READY)  ## Run the tests; they need no network
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

quality: $(READY)  ## Check with ruff and mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

style: $(READY)  ## Rewrite the code in the project's style
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: $(READY)  ## Compare speeds: make bench DOCUMENTS=train.jsonl TWEETS=train.csv
	$(BIN)/python -m tests.benchmarks --documents "$(DOCUMENTS)" --tweets "$(TWEETS)" $(BENCH_FLAGS)
