# conda env create -f environment.yml
# DGL comes from pip, because METIS is broken in conda-forge's build.
name: gpn-dgl
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
