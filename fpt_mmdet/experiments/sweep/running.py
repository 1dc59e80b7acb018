"""Show a sweep's plan, record it for reports, and train what is left of it."""

import json
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from terminaltables import AsciiTable

from ...errors import check_count
from ...upstream.atomic_saving import write_atomically
from .definition import Sweep
from .executors import Announce, local_slots, run_locally, run_on_cluster, submitit_executor
from .jobs import FAILURE, Job
from .plan import Plan

MANIFEST, MANIFEST_FORMAT = "sweep.json", 1
Executor = Callable[[list[Job], Announce], None]


def plan_table(plan: Plan) -> str:
    rows = [
        [" ".join(name.split()), job.seed, job.status, job.folder.name]
        for name, jobs in plan.items()
        for job in jobs
    ]
    return str(AsciiTable([["variant", "seed", "status", "folder in runs/"], *rows]).table)


def make_executor(kind: str, sweep: Sweep, folder: Path, at_once: int | None) -> Executor:
    """`kind` is 'local', 'slurm' or 'submitit-local'."""
    if at_once is not None:
        check_count("--jobs", at_once)
    if kind == "local":
        slots = local_slots(sweep.processes, at_once)
        return lambda jobs, done: run_locally(jobs, slots, done)
    settings = {**({"slurm_array_parallelism": at_once} if at_once else {}), **sweep.slurm}
    cluster = kind.removeprefix("submitit-")
    executor = submitit_executor(
        str(folder / "submitit"), cluster, sweep.name, sweep.processes, settings
    )

    def submit(jobs: list[Job], done: Announce) -> None:
        step = len(jobs) if cluster == "slurm" else at_once or 1  # the local one has no queue
        for start in range(0, len(jobs), step):
            run_on_cluster(jobs[start : start + step], executor, done)

    return submit


def write_manifest(sweep: Sweep, plan: Plan, options: Mapping[str, Any], folder: Path) -> None:
    variants = [
        {
            "name": name,
            "runs": [{"seed": j.seed, "folder": os.path.relpath(j.folder, folder)} for j in jobs],
        }
        for name, jobs in plan.items()
    ]
    about: dict[str, Any] = {
        "title": sweep.title,
        "baseline": sweep.baseline,
        "published": sweep.published,
    }
    notes = [f"Data: {sweep.data.resolve().name}."] if sweep.data else []
    if options:
        notes.append(f"Overridden: {' '.join(f'{key}={value}' for key, value in options.items())}")
    modules = sorted({str(path) for jobs in plan.values() for path in jobs[0].module_folders})
    about |= {"notes": notes, "module_folders": modules}
    manifest = {"format": MANIFEST_FORMAT, **about, "variants": variants}
    write_atomically(folder / MANIFEST, json.dumps(manifest, indent=1).encode())


def train_sweep(plan: Plan, execute: Executor) -> list[Job]:
    """Returns the jobs that failed."""
    # Seed by seed, so that a sweep cut short still compares all variants.
    jobs = list(dict.fromkeys(job for row in zip(*plan.values(), strict=True) for job in row))
    left = [job for job in jobs if job.status != "finished"]
    print(f"{len(jobs) - len(left)} of {len(jobs)} runs are finished.", flush=True)
    while left:
        ready = [job for job in left if job.parent not in left]
        execute(ready, partial(_announce, jobs))
        left = [job for job in left if job not in ready]
    return [job for job in jobs if job.status != "finished"]


def _announce(jobs: list[Job], job: Job) -> None:
    count = sum(other.status == "finished" for other in jobs)
    line = f"[{count}/{len(jobs)}] {job.name}: {job.status}."
    if job.status == "failed":
        line += f" {(job.folder / FAILURE).read_text('utf-8')} See {job.own_folder}/output.log."
    print(line, flush=True)
