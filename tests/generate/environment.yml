# PyTorch comes from conda-forge, since PyPI's build needs gigabytes of CUDA libraries.
name: family-exporter
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - numpy=2.4.6
  - pytorch=2.13.0=cpu_generic*
