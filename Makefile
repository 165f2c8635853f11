PYTHON ?= python3
TARGETS := table1 table2 table3 table4 dsconv-cbam sk-yolov3 balance-factor ladder
OPTIONS := DATA SCALE SEEDS ARMS DEVICE WEIGHTS RESULTS RUNS GPUS CLUSTER SLURM PARTS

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

# Few of the installed files are ever imported, so only those are compiled, and must be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help setup test lab report bench gpu-check all $(TARGETS)

help:
	@echo 'make table1          VR-CenterNet, Table 1: beside other box codes and detectors, on ships'
	@echo 'make table2          VR-CenterNet, Table 2: the same, on cars and planes'
	@echo 'make table3          VR-CenterNet, Table 3: does weighting slender objects (Ws) help?'
	@echo 'make table4          VR-CenterNet, Table 4: do its activation (SA) and attention (GC-SAL) help?'
	@echo 'make dsconv-cbam     do separable convolutions and CBAM help CenterNet on DOTA?'
	@echo 'make sk-yolov3       do selective kernels and weighted anchors help YOLOv3?'
	@echo 'make balance-factor  does a factor for easy and hard samples help it?'
	@echo 'make ladder          from VR-CenterNet to our fast recipe, one change at a time'
	@echo 'make all             every table'
	@echo '    [DATA=DIR] [SCALE=smoke|laptop|paper] [SEEDS="0 1 2"] [ARMS="name ..."]'
	@echo '    [DEVICE=auto|cpu|cuda] [WEIGHTS=FILE|none] [RESULTS=results] [RUNS=runs]'
	@echo '    [GPUS=N] [CLUSTER=local|slurm] [SLURM="partition=NAME ..."]'
	@echo 'make report          rebuild the pages in results/ from their records'
	@echo 'make bench           measure speed beside the peers: DATA=DIR [PARTS="name ..."] [SEEDS="0 1 2"]'
	@echo 'make gpu-check       on a GPU: run the CUDA tests, time a training step, and record both'
	@echo 'make lab             open JupyterLab on a two-minute tour'
	@echo 'make test            lint, check types, and run the tests and notebooks'
	@echo 'make setup           only install; every other target does this when it must'

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("rsrepro needs Python 3.15 or newer. Name one with PYTHON=python3.15.")'
	@echo 'Installing into .venv. PyTorch is large, so the first time takes some minutes.'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --no-compile --editable '.[dev]'
	@.venv/bin/python -c 'import rsrepro.cli, rsrepro.experiment, rsrepro.fast, timm.layers, torch._dynamo, typer.main'
	@touch $@

setup: $(READY)

$(TARGETS): $(READY)
	@$(BIN)/rsrepro run $@ $(call option,DATA,data) $(call option,SCALE,scale) \
		$(call option,SEEDS,seeds) $(call option,ARMS,arms) $(call option,DEVICE,device) \
		$(call option,WEIGHTS,weights) $(call option,RESULTS,results) $(call option,RUNS,runs) \
		$(call option,GPUS,gpus) $(call option,CLUSTER,cluster) $(call option,SLURM,slurm)

# One table at a time, and one that fails does not stop the rest.
all: $(READY)
	@$(MAKE) --no-print-directory --keep-going --jobs=1 $(TARGETS)

report: $(READY)
	@$(BIN)/rsrepro report $(call option,RESULTS,results)

# dotadevkit asks for a second OpenCV, which would overwrite ours, and scores without it.
bench: $(READY)
	@$(BIN)/python -m pip install --quiet --editable '.[bench]'
	@$(BIN)/python -m pip install --quiet --no-deps dotadevkit==1.3.0
	@$(BIN)/python -m benchmarks $(call option,DATA,data) $(call option,PARTS,parts) \
		$(call option,SEEDS,seeds)

gpu-check: $(READY)
	@$(BIN)/python -m benchmarks --parts "gpu_tests gpu_step"

lab: $(READY)
	$(BIN)/jupyter lab --ServerApp.root_dir=. notebooks/tour.ipynb

# Most tests keep only one core busy, so two files run at once.
test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --nbval --nbval-current-env --numprocesses 2 --dist loadfile
