PYTHON ?= python3
TARGETS := table3
OPTIONS := DATA SCALE SEEDS ARMS DEVICE WEIGHTS RESULTS RUNS

# An active conda environment from environment.yml, or else .venv, made when it is missing.
ifeq ($(shell test -x "$$CONDA_PREFIX/bin/rsrepro" && echo conda),conda)
BIN := "$$CONDA_PREFIX"/bin
READY :=
else
BIN := .venv/bin
READY := .venv/.installed
endif

# Options reach the shell as variables, never as text, so any path passes through unharmed.
unexport $(OPTIONS)
$(foreach name,$(OPTIONS),$(eval export RSREPRO_$(name) := $$(value $(name))))
option = $${RSREPRO_$(1):+"--$(2)=$$RSREPRO_$(1)"}

.PHONY: help setup test lab report all $(TARGETS)

help:
	@echo 'make table3   VR-CenterNet, Table 3: does weighting slender objects (Ws) help?'
	@echo 'make all      every table'
	@echo '    [DATA=DIR] [SCALE=smoke|laptop|paper] [SEEDS="0 1 2"] [ARMS="name ..."]'
	@echo '    [DEVICE=auto|cpu|cuda] [WEIGHTS=FILE|none] [RESULTS=results] [RUNS=runs]'
	@echo 'make report   rebuild the pages in results/ from their records'
	@echo 'make lab      open the notebooks in JupyterLab'
	@echo 'make test     lint, check types, and run the tests and notebooks'
	@echo 'make setup    only install; every other target does this when it must'

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("rsrepro needs Python 3.11 or newer. Name one with PYTHON=python3.12.")'
	@echo 'Installing into .venv. PyTorch is large, so the first time takes some minutes.'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	@touch $@

setup: $(READY)

$(TARGETS): $(READY)
	@$(BIN)/rsrepro run $@ $(call option,DATA,data) $(call option,SCALE,scale) \
		$(call option,SEEDS,seeds) $(call option,ARMS,arms) $(call option,DEVICE,device) \
		$(call option,WEIGHTS,weights) $(call option,RESULTS,results) $(call option,RUNS,runs)

all: $(TARGETS)

report: $(READY)
	@$(BIN)/rsrepro report $(call option,RESULTS,results)

lab: $(READY)
	$(BIN)/jupyter lab notebooks

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --nbval --nbval-current-env
