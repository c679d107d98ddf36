"""Where a sweep's work runs: in this process, in local ones, or as a Slurm array."""

import itertools
import logging
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch

from fsdet.api.sweep.identity import source_digest
from fsdet.api.sweep.runs import describe
from fsdet.config.extensions import import_modules, imported_modules
from fsdet.errors import UserError
from fsdet.progress import progress_bar

log = logging.getLogger(__name__)

Item = TypeVar("Item")
_LOCAL_MINUTES = 10**7  # submitit's local jobs must have a limit


@dataclass(frozen=True)
class Workers:
    jobs: int = 1
    slurm: Mapping[str, str] | None = None  # sbatch's options, by their long names
    prepare: Callable[[], None] | None = None  # runs first in each new process

    def check(self) -> None:
        if self.jobs < 1:
            raise UserError(f"--jobs is at least 1, not {self.jobs}.")
        if self.slurm is not None and not shutil.which("sbatch"):
            raise UserError("--slurm needs sbatch, which is not on the PATH. Run on a login node.")
        if self.jobs > 1 or self.slurm is not None:
            try:
                import submitit  # noqa: F401
            except ImportError:
                raise UserError("--jobs and --slurm need submitit: pip install submitit") from None

    def share(self, items: Sequence[Item]) -> list[Sequence[Item]]:
        """A stretch of neighbours for each job."""
        count = min(self.jobs, len(items))
        return [
            items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)
        ]

    def run(
        self, tasks: Sequence[Callable[[], None]], out: Path, source: str, left: Callable[[], int]
    ) -> list[str | None]:
        """Why each task's process failed, if it did. `left` counts the work that remains."""
        if self.slurm is None and len(tasks) <= 1:
            for task in tasks:
                task()
            return [None] * len(tasks)
        if not tasks:
            return []
        (out / "jobs").mkdir(exist_ok=True)
        # A new folder each time, since submitit unpickles what it finds there.
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=out / "jobs"))
        # Each local job has a process of submitit's over it, which meets Ctrl-C with a traceback.
        with _stderr_to(folder / "submitit.log"):
            jobs = self._submit(tasks, folder, source)
        try:
            log.info("Jobs started: %d. They log to %s.", len(jobs), folder)
            with progress_bar(total=left(), desc="Waiting") as bar:
                for _ in _while_local(jobs) if self.slurm is None else _while_queued(jobs):
                    bar.update(bar.total - left() - bar.n)
        except BaseException:
            for job in jobs:
                job.cancel(check=False)
            raise
        failures = list(map(_failure, jobs))
        for path in folder.glob("*.pkl"):
            path.unlink()
        return failures

    def _submit(self, tasks: Sequence[Callable[[], None]], folder: Path, source: str) -> list[Any]:
        import submitit

        executor: submitit.Executor
        if self.slurm is None:
            executor = submitit.LocalExecutor(folder)
            executor.update_parameters(timeout_min=_LOCAL_MINUTES, stderr_to_stdout=True)
        else:
            executor = submitit.SlurmExecutor(folder)
            executor.update_parameters(
                job_name="fsdet",
                time=None,  # the partition's default, in place of submitit's five minutes
                array_parallelism=len(tasks),
                stderr_to_stdout=True,
                additional_parameters=dict(self.slurm),
            )
        places = [self._local_place(index, len(tasks)) for index in range(len(tasks))]
        work = partial(_work, source, [one.given for one in imported_modules()], self.prepare)
        try:
            return executor.map_array(work, tasks, places)
        except submitit.core.utils.FailedJobError as error:
            raise UserError(f"Slurm refused the jobs: {error}") from error

    def _local_place(self, index: int, count: int) -> tuple[int, str] | None:
        """A local job's threads and GPU. Slurm gives its jobs their own."""
        if self.slurm is not None:
            return None
        gpus = list(map(str, range(torch.cuda.device_count())))
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(gpus)).split(",")
        return max(1, torch.get_num_threads() // count), gpus[index % len(gpus)]


@contextmanager
def _stderr_to(path: Path) -> Iterator[None]:
    """Processes that start within the block keep that stream."""
    own = os.dup(2)
    try:
        with path.open("ab") as stream:
            os.dup2(stream.fileno(), 2)
        yield
    finally:
        os.dup2(own, 2)
        os.close(own)


def _while_local(jobs: Sequence[Any]) -> Iterator[None]:
    while not all(job.done() for job in jobs):
        time.sleep(0.3)
        yield


def _while_queued(jobs: Sequence[Any]) -> Iterator[None]:
    """submitit's own `done` asks sacct, so without accounting it never sees a killed job end."""
    array = jobs[0].job_id.partition("_")[0]
    for turn in itertools.count(1):
        time.sleep(2)
        if all(job.paths.result_pickle.exists() for job in jobs):
            return
        if turn % 15 == 0:
            command = ["squeue", "--all", "--noheader", "--format=%F", f"--user={os.getuid()}"]
            queue = subprocess.run(command, capture_output=True, text=True)
            if queue.returncode == 0 and array not in queue.stdout.split():
                return
        yield


def _work(
    source: str,
    modules: Sequence[str],
    prepare: Callable[[], None] | None,
    task: Callable[[], None],
    place: tuple[int, str] | None,
) -> str | None:
    """In a new process. Returns why the task could not run, if it could not."""
    logger = logging.getLogger("fsdet")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    if place:
        torch.set_num_threads(place[0])
        os.environ["CUDA_VISIBLE_DEVICES"] = place[1]
    if prepare:
        prepare()
    try:
        import_modules(modules)
        if source_digest() != source:
            raise UserError("The source code is not that with which the sweep started.")
        task()
    except Exception as error:
        return describe(error)
    return None


def _failure(job: Any) -> str | None:
    if job.paths.result_pickle.exists() and job.exception() is None:
        return job.result()
    return f"Its job was stopped, or did not start. See {job.paths.stdout}."
