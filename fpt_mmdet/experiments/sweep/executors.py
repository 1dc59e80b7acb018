"""Run jobs on this machine's devices, or hand them to SLURM."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from queue import SimpleQueue
from typing import Any

import submitit
import torch

from ...engine.signals import Stopped, StopRequest
from ...errors import UsageError
from .jobs import FAILURE, Job

Announce = Callable[[Job], None]
SLURM_DEFAULTS = {"timeout_min": 24 * 60, "slurm_signal_delay_s": 120}
CPUS_PER_PROCESS = 5  # as in slurm_train.sh
MOST_REQUEUES = 20


def local_slots(processes: int, at_once: int | None) -> list[dict[str, str]]:
    """The environment of each run that may train at one time."""
    gpus, cores = torch.cuda.device_count(), torch.get_num_threads()
    if not gpus:
        if processes > (os.cpu_count() or 1):
            raise UsageError(
                f"Each run of this sweep takes {processes} processes, but there are no GPUs and"
                f" {os.cpu_count()} cores. Use --executor slurm, or fewer --processes."
            )
        threads = str(max(1, cores // ((at_once or 1) * processes)))
        return [{"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}] * (at_once or 1)
    if processes > gpus:
        raise UsageError(
            f"Each run of this sweep takes {processes} GPUs, but there are {gpus}. Use --executor"
            " slurm, or fewer --processes with a larger batch size for each."
        )
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else list(map(str, range(gpus)))
    groups = [names[i * processes : (i + 1) * processes] for i in range(gpus // processes)]
    return [
        {"CUDA_VISIBLE_DEVICES": ",".join(groups[slot % len(groups)])}
        for slot in range(at_once or len(groups))
    ]


def run_locally(jobs: Sequence[Job], slots: Sequence[Mapping[str, str]], done: Announce) -> None:
    free: SimpleQueue[Mapping[str, str]] = SimpleQueue()
    for slot in slots:
        free.put(slot)

    def run(job: Job) -> None:
        slot = free.get()
        try:
            job.run(slot)
        except (OSError, UsageError) as error:  # such as a full disk; the others may still fit
            job.fail(str(error))
        finally:
            free.put(slot)
        if not job.stopping:
            done(job)

    def stop_all() -> None:
        for job in jobs:
            job.stop()

    request = StopRequest(stop_all)
    with request.listening(), ThreadPoolExecutor(len(slots)) as pool:
        for job in jobs:  # a killed sweep's runs may still be on the devices
            if job.own_folder.exists():
                with job.locked():
                    pass
        futures = [pool.submit(run, job) for job in jobs]
        wait(futures)
    if request.number:
        print("Stopped. The same command goes on from here.")
        raise Stopped(request.number)
    for future in futures:
        future.result()


def submitit_executor(
    folder: str, cluster: str, name: str, processes: int, settings: Mapping[str, Any]
) -> submitit.AutoExecutor:
    """`settings` are those of submitit's `update_parameters`."""
    try:
        executor = submitit.AutoExecutor(folder, cluster, slurm_max_num_timeout=MOST_REQUEUES)
        # One task, in which torchrun starts the processes.
        per_run = {"gpus_per_node": processes, "cpus_per_task": CPUS_PER_PROCESS * processes}
        executor.update_parameters(**{"name": name, **SLURM_DEFAULTS, **per_run, **settings})
    except (RuntimeError, NameError, AssertionError, ValueError) as error:
        raise UsageError(f"submitit cannot submit this sweep: {error}") from None
    return executor


def run_on_cluster(jobs: Sequence[Job], executor: submitit.AutoExecutor, done: Announce) -> None:
    """The jobs outlive this call. Called again, it waits for those that are still queued."""
    queued = {job: found for job in jobs if (found := _still_queued(job, executor))}
    new = [job for job in jobs if job not in queued]
    for job in new:
        (job.folder / FAILURE).unlink(missing_ok=True)
    try:
        submitted = executor.submit_array(new) if new else []
    except submitit.core.utils.FailedJobError as error:
        raise UsageError(f"SLURM refused the jobs: {error}") from None
    for job, handle in zip(new, submitted, strict=True):
        job.own_folder.mkdir(parents=True, exist_ok=True)
        (job.own_folder / f"{executor.cluster}_id").write_text(handle.job_id)
        queued[job] = handle
    print(f"Waiting for {len(queued)} jobs. They go on if this command is ended.", flush=True)

    while queued:
        time.sleep(0.2 if executor.cluster == "local" else 10)
        for job in [job for job, handle in queued.items() if handle.done()]:
            handle = queued.pop(job)
            if job.status not in ("finished", "failed"):
                job.fail(f"Job {handle.job_id} ended as {handle.state}; see {handle.paths.stderr}.")
            done(job)


def _still_queued(job: Job, executor: submitit.AutoExecutor) -> Any:
    record = job.own_folder / "slurm_id"
    if executor.cluster != "slurm" or not record.exists():
        return None
    handle: Any = submitit.SlurmJob(executor.folder, record.read_text())
    # SLURM forgets old jobs, which submitit then takes for ones that have yet to start.
    known = handle.watcher.get_state(handle.job_id, mode="force") != "UNKNOWN"
    return handle if known and not handle.done() else None
