"""Detectron2 is optional: only R-CNN models and the papers' methods need it."""

from importlib import import_module
from pathlib import Path

from fsdet.errors import UserError

_HOW_TO_INSTALL = """Take it from conda-forge:
    conda install -c conda-forge detectron2
or build it against the PyTorch that you have:
    pip install --no-build-isolation git+https://github.com/facebookresearch/detectron2
On Windows, do either under WSL2. `fsdet adapt` without --model needs no Detectron2."""


def require_detectron2() -> None:
    """Stop unless it is installed, with a compiled extension that loads."""
    import_module("torch")  # whose libraries the extension links to
    try:
        import_module("detectron2")
        import_module("detectron2._C")
    except ImportError as error:
        raise UserError(explain(error) or str(error)) from error


def explain(error: ImportError) -> str | None:
    """The message for an import that failed for want of Detectron2; None for any other."""
    name, folders = error.name or "", Path(error.path or "").parts
    if name.partition(".")[0] != "detectron2" and "detectron2" not in folders:
        return None
    if isinstance(error, ModuleNotFoundError) and "_C" not in name:
        fault = "it is not installed. It is not on PyPI"
    else:
        fault = f"its compiled extension is missing, or was built for another PyTorch ({error})"
    return f"R-CNN models and the papers' methods need Detectron2, and {fault}. {_HOW_TO_INSTALL}"
