"""Decide where a run starts, so that it neither loses nor overwrites earlier work."""

import errno
import os
import zipfile
from pathlib import Path
from typing import IO, Any

from mmengine import Config
from mmengine.runner.checkpoint import CheckpointLoader

from ..errors import UsageError
from ..upstream.safe_loading import load_from_local
from .weights import first_non_finite


def plan_start(cfg: Config, resume: str | None) -> list[str]:
    """Set `cfg` to start afresh or from a checkpoint. Returns what the log should say."""
    if resume is None and cfg.get("resume"):
        resume = cfg.get("load_from") or "auto"
    folder, notes = _checkpoint_folder(cfg), list[str]()
    saved = sorted(folder.glob("*.pth"))
    if resume == "auto" and not saved:  # so that one command starts a job and requeues it
        notes.append(f"{folder} has no checkpoint to resume from, so this run starts afresh.")
        resume = None
    if resume is None:
        if saved:
            raise UsageError(
                f"{folder} holds an earlier run's checkpoints, such as {saved[-1].name}. Add"
                " --resume to go on with that run, or give this one another --work-dir."
            )
        cfg.resume = False
        return notes

    newest, checkpoint = _newest_good(saved, notes)
    if resume == "auto":
        if newest is None:
            raise UsageError(
                f"{folder} has no checkpoint that can be resumed. Start again in another"
                " --work-dir." + "".join(f"\n  {note}" for note in notes)
            )
        resume = str(newest)
    if not (newest and Path(resume).resolve() == newest.resolve()):
        checkpoint = _resumable(resume)
        if saved:
            raise UsageError(
                f"Going on from {resume} would overwrite checkpoints in {folder}. Give this run"
                " another --work-dir, or use --resume alone for the newest there."
            )
    if not cfg.get("resume"):  # reports tell runs apart by it
        cfg.started_from = cfg.get("load_from")
    cfg.resume, cfg.load_from = True, resume
    # The sampler is built before the checkpoint is loaded, and needs the run's seed.
    if (seed := checkpoint["meta"].get("seed")) is not None:
        cfg.merge_from_dict({"randomness.seed": int(seed)})
    return notes


def _checkpoint_folder(cfg: Config) -> Path:
    out_dir = ((cfg.get("default_hooks") or {}).get("checkpoint") or {}).get("out_dir")
    work_dir = Path(cfg.work_dir)
    return Path(out_dir) / work_dir.absolute().name if out_dir else work_dir


def _newest_good(files: list[Path], notes: list[str]) -> tuple[Path | None, dict[str, Any]]:
    progress, damaged = {}, []
    for file in files:
        if not file.name.startswith("best_"):  # those hold no optimizer
            try:
                meta = load_from_local(str(file), "cpu", mmap=True).get("meta", {})
                progress[file] = meta.get("iter", -1), meta.get("epoch", -1)
            except UsageError:
                damaged.append(file)
    notes += [f"Passing over {file}: it is damaged." for file in damaged]
    for file in sorted(progress, key=progress.__getitem__, reverse=True):
        try:
            return file, _resumable(str(file))
        except UsageError as error:
            notes.append(f"Passing over a checkpoint: {error}")
    return None, {}


def _resumable(name: str) -> dict[str, Any]:
    checkpoint = CheckpointLoader.load_checkpoint(name, "cpu", logger="silent")
    if "message_hub" not in checkpoint or Path(name).name.startswith("best_"):
        raise UsageError(
            f"{name} holds weights but no training state. To fine-tune from it, use"
            " --cfg-options load_from=FILE."
        )
    if zipfile.is_zipfile(name):  # torch does not check its own checksums
        with zipfile.ZipFile(name) as archive:
            if archive.testzip() is not None:
                raise UsageError(f"{name} is damaged: a checksum does not match.")
    if weight := first_non_finite(checkpoint["state_dict"]):
        raise UsageError(f"{name} is damaged: {weight} is not finite.")
    return checkpoint


def claim(work_dir: Path) -> IO[str]:
    """Keep other runs out of `work_dir` while the returned file is open."""
    lock = (work_dir / ".lock").open("a")
    try:
        if hasattr(os, "lockf"):
            os.lockf(lock.fileno(), os.F_TLOCK, 0)
    except OSError as error:
        # Any other error means a file system without locks, as on some clusters.
        if error.errno in (errno.EACCES, errno.EAGAIN):
            raise UsageError(
                f"Another run is training in {work_dir}. Give this one another --work-dir."
            ) from None
    return lock
