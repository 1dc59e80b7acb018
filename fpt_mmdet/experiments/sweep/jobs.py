"""One run of a sweep: an ordinary `fpt train`, in a process of its own."""

import fcntl
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import IO, Any

from submitit.helpers import DelayedSubmission

from ...engine.report_hook import FINISHED
from ...upstream.atomic_saving import write_atomically

OWN_FOLDER = "sweep"  # in a run's work directory
FAILURE = f"{OWN_FOLDER}/failure.txt"
PACKAGE_ROOT = Path(__file__).resolve().parents[3]
STOPPED = (128 + signal.SIGTERM, -signal.SIGTERM)
PREEMPTION_SECONDS = 300
CAUSE = re.compile(r"^(?:\[rank\d+\]: )?(?:fpt train: error: (.*)|([\w.]*Error\b.*))", re.MULTILINE)


def status_of(folder: Path) -> str:
    if (folder / FINISHED).exists():
        return "finished"
    if (folder / FAILURE).exists():
        return "failed"
    return "unfinished" if any(folder.glob("*.pth")) else "not trained"


@dataclass(eq=False)
class Job:
    """It trains what is left to train. It is pickled to reach a SLURM node."""

    name: str
    key: str  # stands for all that decides the result
    folder: Path
    config: str
    seed: int
    data: Path | None
    arguments: list[str]
    processes: int
    parent: "Job | None"
    module_folders: list[Path]  # where the config's `custom_imports` may be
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

    @contextmanager
    def locked(self) -> Iterator[IO[bytes]]:
        """Its log, once no other process trains this run, or once it is asked to stop.

        The lock stays with the training process, which may outlive a killed sweep.
        """
        self.own_folder.mkdir(parents=True, exist_ok=True)
        with (self.own_folder / "output.log").open("a+b") as log:
            for tries in count():
                if self.stopping or _try_to_lock(log):
                    break
                if not tries:
                    print(f"Waiting for {self.name}, which another process trains.", flush=True)
                time.sleep(0.5)
            yield log

    def __call__(self) -> None:
        """As submitit runs it."""
        # SLURM's notice of a time limit may reach the training process too, and would kill it.
        if self.run({}, lambda: signal.signal(signal.SIGUSR2, signal.SIG_IGN)) in STOPPED:
            time.sleep(PREEMPTION_SECONDS)  # returning would tell submitit that the job is done

    def run(self, environment: Mapping[str, str], in_child: Callable[[], Any] | None = None) -> int:
        """Returns the training's exit status, or 0 if there was none."""
        with self.locked() as log:
            if self.status == "finished" or self.stopping:
                return 0
            (self.folder / FAILURE).unlink(missing_ok=True)
            if self.parent and self.parent.status != "finished":
                self.fail(f"It starts from {self.parent.name}, which has not finished.")
                return 0
            start = log.seek(0, os.SEEK_END)
            status = self._train(log, environment, in_child)
            if self.status != "finished" and not self.stopping and status not in STOPPED:
                log.seek(start)
                self.fail(_cause(log.read().decode(errors="replace"), status))
            return status

    def _train(
        self, log: IO[bytes], environment: Mapping[str, str], in_child: Callable[[], Any] | None
    ) -> int:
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

        paths = [os.environ.get("PYTHONPATH"), PACKAGE_ROOT, *self.module_folders]
        search = os.pathsep.join(str(path) for path in paths if path)
        self.process = subprocess.Popen(
            [sys.executable, *command],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            preexec_fn=in_child,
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


def _try_to_lock(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)  # some clusters' file systems have no locks
    return True


def _cause(output: str, status: int) -> str:
    # The first, since a rank's own message comes before torchrun's.
    if found := CAUSE.search(output):
        return str(found[1] or found[2])
    if status < 0:
        return f"It was ended by {signal.Signals(-status).name}."
    return f"It ended with status {status}."
