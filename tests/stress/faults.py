"""Commands in processes of their own, and what can befall them meanwhile."""

import multiprocessing
import os
import resource
import shutil
import sys
import time
from contextlib import suppress
from typing import NamedTuple

from fsdet.cli.main import main

# Each command is forked from a process that has imported these, and has run nothing.
_PRELOADED = """tests.stress.faults tests.tiny fsdet.api.sweep.running fsdet.api.predicting
    torch._dynamo cv2 rasterio pyproj pyogrio.raw scipy.stats matplotlib.figure
    matplotlib.backends.backend_agg"""
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(_PRELOADED.split())
_PATIENCE = 300  # seconds, after which a command counts as hung


class Ended(NamedTuple):
    status: int
    messages: str
    seconds: float


def run(command, fault=None, after=0.0):
    """Run a command line, and call `fault` with its process if it lasts for `after` seconds."""
    reading, writing = _PROCESSES.Pipe(duplex=False)
    process = _PROCESSES.Process(target=_command, args=(command.split(), writing))
    process.start()
    start, output = time.monotonic(), b""
    writing.close()
    try:
        if fault:
            process.join(after)
            if process.is_alive():
                fault(process)
        while reading.poll(_PATIENCE) and (more := os.read(reading.fileno(), 2**16)):
            output += more
        process.join(5)
        assert not process.is_alive(), f"It hangs:\n{output.decode()}"
    finally:
        process.kill()
    return Ended(process.exitcode, output.decode(), time.monotonic() - start)


def _command(words, pipe):
    for descriptor in (1, 2):
        os.dup2(pipe.fileno(), descriptor)
    sys.stdout = os.fdopen(1, "w")  # the old stream may take its descriptor for a file's
    sys.exit(main(words))


def kill(process):
    process.kill()


def fill(filler, spare):
    """Write the file `filler` until its disk has `spare` bytes left."""
    with suppress(OSError), filler.open("wb") as stream:  # the command may take the last ones
        stream.write(bytes(max(0, shutil.disk_usage(filler.parent).free - spare)))


def limit_files(process, size):
    with suppress(ProcessLookupError):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, size))
