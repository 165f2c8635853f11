"""Where a table's runs are made: in this process, or as jobs through submitit."""

import math
import os
import shlex
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
lazy import submitit

from rsrepro.errors import InputError, OutOfTimeError, RunFailedError
from rsrepro.settings import Settings
from rsrepro.training import provenance
from rsrepro.training.hardware import Hardware
from rsrepro.training.run import Runner

type Work = Callable[[Runner], Any]

_LOCAL_MINUTES = 10**6
_SLURM_MINUTES = 240  # A job that reaches this is put back in the queue, and goes on later.
_MOST_REQUEUES = 100
_CORES_A_GPU, _GIGABYTES_A_GPU = 8, 24
_POLL_SECONDS = 0.5
_SECONDS_TO_SAVE = 30  # For jobs to stop by themselves at the time limit.


@dataclass(frozen=True)
class Job:
    """Work for a runner in another process, on the hardware that it finds there."""

    work: Work
    runner: Runner
    device: str
    gpus: int
    code: str

    def __call__(self) -> Any:
        """Returns an error that users can read, since submitit would keep only its traceback."""
        try:
            if provenance.code_fingerprint() != self.code:
                raise InputError("rsrepro's source was edited while jobs waited. Run this again.")
            hardware = Hardware.choose(self.device, self.gpus)
            return self.work(replace(self.runner, hardware=hardware))
        except (InputError, OutOfTimeError, OSError) as error:
            return error

    def checkpoint(self) -> Any:
        """What submitit requeues on pre-emption: the same job, which resumes by itself."""
        return submitit.helpers.DelayedSubmission(self)


def outcomes(
    works: Mapping[str, Work], runner: Runner, settings: Settings
) -> Iterator[tuple[str, Any]]:
    """Each work's title and result, as it ends. That of a failed one is a RunFailedError."""
    if settings.cluster and works:
        yield from _as_jobs(works, runner, settings)
        return
    for title, work in works.items():
        try:
            yield title, work(runner)
        except RunFailedError as error:
            yield title, error


def places(settings: Settings, hardware: Hardware, jobs: int) -> Sequence[str | None]:
    """One entry for each job that can run at once: its cards, where we are to choose them."""
    if settings.cluster == "slurm":
        return [None] * jobs
    if not (settings.cluster and hardware.on_gpu):
        return [None]
    given = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    cards = [given[i] if given[0] else str(i) for i in range(torch.cuda.device_count())]
    starts = range(0, len(cards) - settings.gpus + 1, settings.gpus)
    return [",".join(cards[start : start + settings.gpus]) for start in starts][:jobs]


def _as_jobs(
    works: Mapping[str, Work], runner: Runner, settings: Settings
) -> Iterator[tuple[str, Any]]:
    (runner.folder / "jobs").mkdir(parents=True, exist_ok=True)
    logs = tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M-"), dir=runner.folder / "jobs")
    # Never "auto": a job that was given no GPU by mistake must not train on a CPU for weeks.
    on_slurm_gpus = settings.cluster == "slurm" and settings.device != "cpu"
    device = "cuda" if on_slurm_gpus else runner.hardware.device.type
    where = replace(runner), device, settings.gpus, provenance.code_fingerprint()
    waiting, free = deque(works), list(places(settings, runner.hardware, len(works)))
    running: dict[str, tuple[Any, str | None]] = {}
    out_of_time = False
    try:
        while waiting or running:
            while waiting and free:
                title, cards = waiting.popleft(), free.pop(0)
                executor = (
                    _slurm(logs, settings) if settings.cluster == "slurm" else _local(logs, cards)
                )
                job = _submit(executor, Job(works[title], *where))
                running[title] = job, cards
                print(f"{title}: job {job.job_id}, with its log in {job.paths.stdout}", flush=True)
            for title in [title for title, (job, _) in running.items() if job.done()]:
                job, cards = running.pop(title)
                free.append(cards)
                if isinstance(result := _result(job, title), OutOfTimeError):
                    out_of_time = True
                    waiting.clear()
                else:
                    yield title, result
            if time.time() > runner.deadline + _SECONDS_TO_SAVE:
                raise OutOfTimeError
            time.sleep(_POLL_SECONDS)
    finally:
        for job, _ in running.values():
            job.cancel(check=False)
    if out_of_time:
        raise OutOfTimeError


def _local(folder: str, cards: str | None) -> Any:
    # submitit would count from card 0, even where this user was given others.
    python = shlex.join(["env", f"CUDA_VISIBLE_DEVICES={cards or ''}", sys.executable])
    local = submitit.LocalExecutor(folder, max_pickle_size_gb=math.inf, python=python)
    local.update_parameters(timeout_min=_LOCAL_MINUTES, stderr_to_stdout=True)
    return local


def _slurm(folder: str, settings: Settings) -> Any:
    if not shutil.which("sbatch"):
        raise InputError("CLUSTER is slurm, and there is no sbatch here. Try CLUSTER=local.")
    # sbatch has several ways to ask for each of these, and refuses two at once.
    wanted: dict[str, Any] = {"requeue": True}
    asked = {name.split("_")[0] for name in settings.slurm}
    if "cpus" not in asked:
        wanted["cpus_per_task"] = _CORES_A_GPU * settings.gpus
    if "mem" not in asked:
        wanted["mem"] = f"{_GIGABYTES_A_GPU * settings.gpus}G"
    if "gpus" not in asked and settings.device != "cpu":
        wanted["gres"] = f"gpu:{settings.gpus}"
    wanted |= settings.slurm
    cores = wanted.get("cpus_per_task")  # srun does not inherit this.
    slurm = submitit.SlurmExecutor(folder, _MOST_REQUEUES, max_pickle_size_gb=math.inf)
    slurm.update_parameters(
        job_name="rsrepro",
        time=_SLURM_MINUTES,
        stderr_to_stdout=True,
        additional_parameters=wanted,
        srun_args=[f"--cpus-per-task={cores}"] if cores else [],
    )
    return slurm


def _submit(executor: Any, job: Job) -> Any:
    try:
        return executor.submit(job)
    except submitit.core.utils.FailedJobError as error:
        said = " ".join(str(error).split())
        raise InputError(f'{said}. Give what your cluster wants as SLURM="name=value".') from None


def _result(job: Any, title: str) -> Any:
    try:
        result = job.result()
    except submitit.core.utils.UncompletedJobError:
        return RunFailedError(f"{title}: its job failed, as {job.paths.stdout} may explain.")
    if isinstance(result, InputError | OSError) and not isinstance(result, RunFailedError):
        return RunFailedError(f"{title}: {result}")
    return result
