# conda env create -f environment.yml && conda activate rsrepro
# The dependencies are listed once, in pyproject.toml.
name: rsrepro
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.15
  - make
  - pip
  - pip:
      - --editable .[dev]
