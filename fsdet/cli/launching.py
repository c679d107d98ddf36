"""Start a command: with the user's modules, and in one process or as several workers."""

import logging
import os
import signal
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from fsdet.cli import console
from fsdet.errors import UserError

Command = Callable[[Namespace], None]


def launch(command: Command, args: Namespace, program: str) -> int:
    """The exit status of `command(args)`."""
    if "num_gpus" in args and "LOCAL_RANK" in os.environ:  # under torchrun
        return console.run(lambda: _run_worker(command, args, "env://"), program)
    if getattr(args, "num_gpus", 1) > 1:
        return console.run(lambda: _spawn(command, args, program), program)
    return console.run(lambda: _run(command, args), program)


def _run(command: Command, args: Namespace) -> None:
    if getattr(args, "imports", None):
        from fsdet.config.extensions import import_modules

        import_modules(args.imports)
    command(args)


def _run_worker(command: Command, args: Namespace, meeting: str) -> None:
    from fsdet import workers

    with workers.joined(meeting), ExitStack() as stack:
        if workers.rank() > 0:  # the first worker speaks for all
            logging.getLogger("fsdet").setLevel(logging.ERROR)
            stack.enter_context(redirect_stdout(None))
        _run(command, args)


def _spawn(command: Command, args: Namespace, program: str) -> None:
    from torch import cuda, multiprocessing

    gpus = cuda.device_count()
    if 0 < gpus < args.num_gpus:
        raise UserError(f"--num-gpus is {args.num_gpus}, and PyTorch sees {gpus}.")
    logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        meeting = Path(folder, "meeting").as_uri()
        try:
            multiprocessing.spawn(_spawned, (command, args, program, meeting), args.num_gpus)
        except multiprocessing.ProcessExitedException as error:
            if error.signal_name:
                raise UserError(
                    f"Worker {error.error_index} was stopped by {error.signal_name}, as when "
                    "memory runs out. --resume goes on from the last checkpoint."
                ) from None
            sys.exit(error.exit_code)  # that worker has said why


def _spawned(rank: int, command: Command, args: Namespace, program: str, meeting: str) -> None:
    import torch

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches the parent too, which says so
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(args.num_gpus))
    torch.set_num_threads(max(1, torch.get_num_threads() // args.num_gpus))
    sys.exit(console.run(lambda: _run_worker(command, args, meeting), program))
