# micromamba create -f environment.yml, at the top of the source tree.
name: pollex
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.14
  - pip
  - pip:
      # Brings Snakemake, which conda-forge lacks, and all else that pyproject.toml lists.
      - .
