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
    install_requires=[
        "filelock",
        "fvcore",
        "huggingface_hub",
        "jinja2",
        "lxml",
        "matplotlib",
        "numpy",
        "opencv-python-headless",
        "pillow",
        "pycocotools",
        "pyogrio",
        "pyproj",
        "pyyaml",
        "rasterio",
        "safetensors",
        "scipy",
        "shapely>=2",
        "tabulate",
        "tensorboard",
        "timm>=1",
        "torch>=2.5",
        "torchvision",
        "tqdm",
        "transformers>=4.56",
    ],
    extras_require={
        "maps": [],  # always installed; the name stays for scripts that give it
        "export": ["onnx", "onnxruntime"],
        "slurm": ["submitit"],
    },
    entry_points={"console_scripts": ["fsdet = fsdet.cli.main:main"]},
)
