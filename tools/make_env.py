"""Build .conda/ from environment.yml and install this checkout in it, unless that is done already.

This runs before anything is installed, so it keeps to the standard library of Python 3.8.
"""

from __future__ import annotations

import argparse
import asyncio
import importlib.util
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PREFIX = ROOT / ".conda"
BOOTSTRAP = ROOT / ".bootstrap"
# Written last, so that an interrupted build has none.
RECEIPT = PREFIX / "fsdet-receipt.json"

CHANNEL = "conda-forge"
RATTLER = "py-rattler>=0.25,<0.31"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "build",
        nargs="?",
        choices=["cpu", "cuda"],
        help="Detectron2's build (default: the one installed, else cuda if there is an NVIDIA GPU)",
    )
    arguments = parser.parse_args()
    if sys.platform in ("win32", "cygwin", "msys"):
        sys.exit("Detectron2 has no Windows build. Install WSL2 (`wsl --install`) and work there.")

    installed = json.loads(RECEIPT.read_text()) if RECEIPT.exists() else {}
    build = arguments.build or installed.get("build") or ("cuda" if has_nvidia_gpu() else "cpu")
    specs = read_specs(build)
    # An environment holds its own absolute path, so one that has moved is stale too.
    wanted = {"build": build, "prefix": str(PREFIX), "specs": specs}
    if installed == wanted:
        return

    print(f"Building {PREFIX} with the {build} build of Detectron2.", file=sys.stderr)
    try:
        build_environment(specs)
    except Exception as error:  # py-rattler's errors share no narrower base
        hint = " `make env BUILD=cpu` does without the GPU." if build == "cuda" else ""
        sys.exit(f"{error}\nCould not build {PREFIX}. The next run starts afresh.{hint}")
    draft = RECEIPT.with_suffix(".tmp")
    draft.write_text(json.dumps(wanted, indent=2))
    draft.replace(RECEIPT)


def has_nvidia_gpu() -> bool:
    if not shutil.which("nvidia-smi"):
        return False
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, check=False)
    return listing.stdout.startswith(b"GPU ")


def read_specs(build: str) -> list[str]:
    """The packages in environment.yml's flat list, with Detectron2 held to `build`."""
    _, dependencies = (ROOT / "environment.yml").read_text().split("\ndependencies:")
    specs = re.findall(r"^ *- +(\S+)", dependencies, flags=re.MULTILINE)
    return [f"{spec}[build={build}*]" if spec.startswith("detectron2") else spec for spec in specs]


def build_environment(specs: list[str]) -> None:
    RECEIPT.unlink(missing_ok=True)
    if PREFIX.exists():
        shutil.rmtree(PREFIX)

    conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    if conda:
        run(conda, "create", "--yes", "-p", PREFIX, "--override-channels", "-c", CHANNEL, *specs)
    else:
        fetch_rattler()
        asyncio.run(create_with_rattler(specs))

    # Unlike a virtual environment, a conda one reads the packages in ~/.local. This file stops it.
    (PREFIX / "pyvenv.cfg").write_text("include-system-site-packages = false\n")
    pip = (PREFIX / "bin" / "python", "-I", "-m", "pip")
    run(*pip, "install", "--quiet", "--no-deps", "--no-build-isolation", "--editable", ROOT)


def fetch_rattler() -> None:
    """Make py-rattler importable, without touching this Python's own packages."""
    shutil.rmtree(BOOTSTRAP, ignore_errors=True)
    # Debian ships pip and ensurepip apart from Python, so either may be missing.
    if importlib.util.find_spec("pip"):
        python = Path(sys.executable)
    elif importlib.util.find_spec("ensurepip"):
        run(sys.executable, "-m", "venv", BOOTSTRAP / "venv")
        python = BOOTSTRAP / "venv" / "bin" / "python"
    else:
        raise RuntimeError(
            "Found none of micromamba, mamba, conda and pip. Install one of them; "
            "on Debian or Ubuntu, `sudo apt install python3-pip`."
        )
    target = BOOTSTRAP / "packages"
    run(python, "-m", "pip", "install", "--only-binary=:all:", "--target", target, RATTLER)
    sys.path.insert(0, str(target))


async def create_with_rattler(specs: list[str]) -> None:
    import rattler

    records = await rattler.solve(
        [CHANNEL], specs, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, PREFIX, show_progress=sys.stderr.isatty())


def run(*command: str | Path) -> None:
    """Run a program with its output on stderr, since stdout is for the results that follow."""
    status = subprocess.call(command, stdout=sys.stderr)
    if status:
        raise RuntimeError(f"{command[0]} failed with exit status {status}.")


if __name__ == "__main__":
    main()
