name: etch-renode
channels:
  - conda-forge
dependencies:
  - renode-cli
