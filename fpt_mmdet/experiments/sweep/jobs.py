"""One run of a sweep: an ordinary `fpt train`, in a process of its own."""

import fcntl
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from submitit.helpers import DelayedSubmission

from ...engine.report_hook import FINISHED
from ...upstream.atomic_saving import write_atomically

OWN_FOLDER = "sweep"  # in a run's work directory
FAILURE = f"{OWN_FOLDER}/failure.txt"
PACKAGE_ROOT = Path(__file__).resolve().parents[3]
CAUSE = re.compile(r"^(?:\[rank\d+\]: )?(?:fpt train: error: (.*)|([\w.]*Error\b.*))", re.MULTILINE)


def status_of(folder: Path) -> str:
    if (folder / FINISHED).exists():
        return "finished"
    if (folder / FAILURE).exists():
        return "failed"
    return "unfinished" if any(folder.glob("*.pth")) else "not trained"


@dataclass(eq=False)
class Job:
    """Calling it trains what is left to train. It is pickled to reach a SLURM node."""

    name: str
    key: str  # stands for all that decides the result
    folder: Path
    config: str
    seed: int
    data: Path | None
    arguments: list[str]
    processes: int
    parent: "Job | None"
    module_folder: Path  # where the config's `custom_imports` may be
    stopping: bool = False
    process: subprocess.Popen[bytes] | None = field(default=None, repr=False)

    @property
    def status(self) -> str:
        return status_of(self.folder)

    @property
    def own_folder(self) -> Path:
        return self.folder / OWN_FOLDER

    def fail(self, cause: str) -> None:
        write_atomically(self.folder / FAILURE, cause.encode(errors="backslashreplace"))

    def __call__(self, environment: Mapping[str, str] | None = None) -> None:
        self.own_folder.mkdir(parents=True, exist_ok=True)
        with (self.own_folder / "output.log").open("a+b") as log:
            # The lock stays with the training process, which may outlive a killed sweep.
            with suppress(OSError):  # some clusters' file systems have no locks
                fcntl.flock(log, fcntl.LOCK_EX)
            if self.status == "finished" or self.stopping:
                return
            (self.folder / FAILURE).unlink(missing_ok=True)
            if self.parent and self.parent.status != "finished":
                self.fail(f"It starts from {self.parent.name}, which has not finished.")
                return
            start = log.seek(0, os.SEEK_END)
            status = self._train(log, environment or {})
            if self.status != "finished" and not self.stopping:
                log.seek(start)
                self.fail(_cause(log.read().decode(errors="replace"), status))

    def _train(self, log: Any, environment: Mapping[str, str]) -> int:
        config, text = self.own_folder / "config.py", self.config
        if self.parent:
            # As a line of the config, since an option's value may hold no comma or bracket.
            name = Path((self.parent.folder / "last_checkpoint").read_text("utf-8").strip()).name
            text += f"\nload_from = {str(self.parent.folder / name)!r}\n"
        write_atomically(config, text.encode())
        command = ["-m", "fpt_cli", "train", str(config), f"--work-dir={self.folder}", "--resume"]
        command += [f"--data={self.data}"] if self.data else []
        command += [*self.arguments, "--cfg-options", f"randomness.seed={self.seed}"]
        if self.processes > 1:  # as dist_train.sh does
            torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
            command = [*torchrun, f"--nproc-per-node={self.processes}", *command]
            command.append("--launcher=pytorch")

        paths = [PACKAGE_ROOT, os.environ.get("PYTHONPATH"), self.module_folder]
        search = os.pathsep.join(str(path) for path in paths if path)
        self.process = subprocess.Popen(
            [sys.executable, *command],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env={**os.environ, "PYTHONPATH": search, "PYTHONUNBUFFERED": "1", **environment},
        )
        if self.stopping:  # asked for while it started
            self.stop()
        return self.process.wait()

    def stop(self) -> None:
        """Have the run save and end."""
        self.stopping = True
        if self.process is not None:
            self.process.send_signal(signal.SIGTERM)

    def checkpoint(self) -> DelayedSubmission:
        """submitit calls this before a time limit or a preemption, and queues what it returns."""
        self.stop()
        if self.process is not None:
            with suppress(ChildProcessError):  # not `wait`, whose lock the interrupted call holds
                os.waitpid(self.process.pid, 0)
        self.process, self.stopping = None, False
        return DelayedSubmission(self)


def _cause(output: str, status: int) -> str:
    # The first, since a rank's own message comes before torchrun's.
    if found := CAUSE.search(output):
        return str(found[1] or found[2])
    if status < 0:
        return f"It was ended by {signal.Signals(-status).name}."
    return f"It ended with status {status}."
