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
    # Detectron2 is needed too, but its makers do not publish it on PyPI. See docs/install.md.
    install_requires=[
        "fvcore",
        "huggingface_hub",
        "jinja2",
        "lxml",
        "matplotlib",
        "numpy",
        "opencv-python-headless",
        "pillow",
        "pycocotools",
        "pyyaml",
        "safetensors",
        "scipy",
        "shapely>=2",
        "tabulate",
        "tensorboard",
        "timm>=1",
        "torch>=2.5",
        "torchvision",
        "tqdm",
    ],
    extras_require={
        "maps": ["pyogrio", "pyproj", "rasterio"],
        "export": ["onnx", "onnxruntime"],
        "slurm": ["submitit"],
    },
    entry_points={"console_scripts": ["fsdet = fsdet.cli.main:main"]},
)
