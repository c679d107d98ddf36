# What `make env` installs into .conda/. It also picks Detectron2's CPU or CUDA build.
name: fsdet
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - detectron2=0.6
  - filelock
  - jinja2
  - libgdal-jp2openjpeg
  - lxml
  - matplotlib-base
  - onnx
  - onnxruntime
  - pillow
  - py-opencv[build=headless*]
  - pycocotools
  - pyogrio
  - pyproj
  - pyyaml
  - rasterio
  - safetensors
  - scipy
  - shapely>=2
  - sqlite>=3.40  # older ones overwrite the library of libsqlite, which breaks rasterio
  - submitit
  - tabulate
  - tensorboard
  - timm>=1
  - tqdm
  - transformers
  # Building and checking. The checkers are held back so that new rules cannot fail old code.
  - mypy=1.20
  - pip
  - pytest
  - ruff=0.16
  - setuptools
  - types-pyyaml
  - types-tabulate
