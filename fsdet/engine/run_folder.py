"""A training run's output folder: one run at a time, and resumed only as the same run."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from fsdet.errors import UserError
from fsdet.files import refuse_changed, refuse_existing, refuse_resume_with_overwrite, write_json

MODEL, CHECKPOINT, CONFIG = "model.pth", "checkpoint.pth", "config.yaml"
METRICS, SHOTS, CLASS_WEIGHTS, LOG = "metrics.json", "shots.json", "class_weights.png", "log.txt"
EVENTS, _IDENTITY, _LOCK = "tensorboard/events.out.tfevents.fsdet", "run.json", ".run.lock"


def check_available(folder: Path, resume: bool, overwrite: bool) -> None:
    """Refuse, before any slow work, a folder that the run would have to refuse later."""
    refuse_resume_with_overwrite(resume, overwrite)
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file; the output must be a folder.")
    is_run = (folder / _IDENTITY).is_file()
    if is_run and not (resume or overwrite):
        raise UserError(f"{folder} holds a run. Pass --resume or --overwrite, or choose another.")
    if not is_run:
        for name in (MODEL, CHECKPOINT, CONFIG, METRICS, SHOTS, CLASS_WEIGHTS, LOG):
            refuse_existing(folder / name, overwrite)


def fingerprint(value: Any) -> str:
    """A digest of plain values, or of a state dict."""
    digest = hashlib.sha256()

    def add_tensor(tensor: torch.Tensor) -> list[int]:
        if tensor.numel():  # as bytes, since NumPy has no bfloat16
            digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        return list(tensor.shape)

    digest.update(json.dumps(value, default=add_tensor, sort_keys=True).encode())
    return digest.hexdigest()[:16]


@contextmanager
def claim(folder: Path, identity: dict[str, str], resume: bool, overwrite: bool) -> Iterator[None]:
    """Hold `folder` for the run that `identity` describes, and copy the log into it."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / _LOCK, timeout=0))
        except Timeout:
            raise UserError(f"Another run is writing to {folder}.") from None
        except OSError as error:
            raise UserError(f"Cannot write to {folder}: {error.strerror}.") from error
        check_available(folder, resume, overwrite)
        if resume and (folder / _IDENTITY).is_file():
            refuse_changed(folder, saved_identity(folder), identity)
        else:
            # The old model stays until the new one replaces it.
            for name in (CHECKPOINT, CONFIG, SHOTS, CLASS_WEIGHTS, LOG):
                (folder / name).unlink(missing_ok=True)
            write_json(folder / _IDENTITY, identity)

        handler, logger = _LogFile(folder / LOG, encoding="utf-8"), logging.getLogger("fsdet")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        logger.addHandler(handler)
        stack.callback(handler.close)
        stack.callback(logger.removeHandler, handler)
        yield


class _LogFile(logging.FileHandler):
    """On a full disk it loses lines, which the console has too. The next checkpoint says why."""

    def flush(self) -> None:
        with suppress(OSError):
            super().flush()

    def close(self) -> None:
        with suppress(OSError):
            super().close()


def saved_identity(folder: Path) -> dict[str, str]:
    """What `claim` wrote in `folder`; empty if it holds no run."""
    if not (folder / _IDENTITY).is_file():
        return {}
    try:
        return dict(json.loads((folder / _IDENTITY).read_bytes()))
    except (ValueError, TypeError):
        raise UserError(f"{folder / _IDENTITY} is damaged. Start again with --overwrite.") from None
