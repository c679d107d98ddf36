"""What every program here does around its work: logging, and mistakes as one message."""

import ctypes
import io
import logging
import platform
import sys
from collections.abc import Callable

from fsdet.errors import UserError
from fsdet.startup import quick_imports

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Have this process reuse freed memory.

    glibc returns each large tensor to the system, so every step faults the same pages in again.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def run(work: Callable[[], object], program: str) -> int:
    """The exit status of `work`: 0, 2 for a user's mistake, or 130 if interrupted."""
    handler, logger = logging.StreamHandler(sys.stderr), logging.getLogger("fsdet")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    # Detectron2 logs every exception's traceback, and iopath one of its own about telemetry.
    for library in ("detectron2", "iopath", "fvcore"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr has, for any class name
    keep_freed_memory()
    try:
        with quick_imports():
            work()
    except UserError as error:
        return _fail(program, str(error))
    except ImportError as error:
        if error.name in ("onnx", "onnxruntime"):
            return _fail(program, f"{error}. Install it: pip install onnx onnxruntime")
        from fsdet.config.detectron import explain

        if not (message := explain(error)):
            raise
        return _fail(program, message)
    except OSError as error:
        return _fail(program, str(error))
    except MemoryError:
        return _fail(program, "Out of memory. Cut the largest input into parts, or free some.")
    except RuntimeError as error:
        if type(error).__name__ != "OutOfMemoryError":  # naming its class would import PyTorch
            raise
        cure = "Lower SOLVER.IMS_PER_FORWARD, CACHE.MEMORY_GB or INPUT.TILE.SIZE."
        return _fail(program, f"The GPU is out of memory. {cure}")
    except KeyboardInterrupt:
        print(f"\n{program}: interrupted.", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(handler)
    return 0


def _fail(program: str, message: str) -> int:
    print(f"{program}: error: {message}", file=sys.stderr)
    return 2
