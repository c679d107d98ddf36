# What `make env` installs into .conda/. It also picks Detectron2's CPU or CUDA build.
name: fsdet
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - detectron2=0.6
  - filelock
  - huggingface_hub>=0.34
  - jinja2
  - libgdal-jp2openjpeg
  - lxml
  - matplotlib-base
  - numpy>=1.26
  - onnx>=1.18
  - onnxruntime>=1.22
  - pillow>=11
  - py-opencv[build=headless*]
  - pycocotools
  - pyogrio>=0.10
  - pyproj>=3.6.1
  - pytorch>=2.8,<2.15
  - pyyaml
  - rasterio>=1.4.1
  - safetensors>=0.4.3
  - scipy>=1.13
  - shapely>=2.1
  - sqlite>=3.40  # older ones overwrite the library of libsqlite, which breaks rasterio
  - submitit
  - tabulate
  - tensorboard
  - timm>=1.0.21
  - tqdm
  - transformers>=4.57.1
  # Building and checking. The checkers are held back so that new rules cannot fail old code.
  - mypy=1.20
  - pip
  - pytest
  - pytest-xdist
  - ruff=0.16
  - setuptools
  - types-pyyaml
  - types-tabulate
