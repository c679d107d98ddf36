from runpy import run_path

from setuptools import find_packages, setup

setup(
    name="fsdet",
    version=run_path("fsdet/__init__.py")["__version__"],
    description="Few-shot object detection in satellite and aerial images",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=[*find_packages(include=["fsdet", "fsdet.*"]), "fsdet.configs"],
    package_dir={"fsdet.configs": "configs"},
    package_data={"fsdet.configs": ["**/*.yaml"], "fsdet.report": ["templates/*"]},
    include_package_data=False,
    # R-CNN models also need Detectron2, which its makers do not publish on PyPI.
    # The lower bounds are the versions that were tested; see docs/install.md.
    install_requires=[
        "filelock",
        "fvcore",
        "huggingface_hub>=0.34",
        "jinja2",
        "lxml",
        "matplotlib",
        "numpy>=1.26",
        "opencv-python-headless>=4.10",
        "pillow>=11",
        "pycocotools",
        "pyogrio>=0.10",
        "pyproj>=3.6.1",
        "pyyaml",
        "rasterio>=1.4.1",
        "safetensors>=0.4.3",
        "scipy>=1.13",
        "shapely>=2.1",
        "tabulate",
        "tensorboard",
        "timm>=1.0.21",
        "torch>=2.8,<2.15",  # export uses the TorchScript exporter, which is deprecated
        "torchvision",
        "tqdm",
        "transformers>=4.57.1",
    ],
    extras_require={
        "maps": [],  # always installed; the name stays for scripts that give it
        "export": ["onnx>=1.18", "onnxruntime>=1.22"],
        "slurm": ["submitit"],
    },
    entry_points={"console_scripts": ["fsdet = fsdet.cli.main:main"]},
)
