"""Run `fpt` commands as real processes.

They are forked from a server that has imported everything, which saves some seconds on each.
"""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import torch
from mmengine.runner.checkpoint import CheckpointLoader

from fpt_cli.main import main

TOOLS = Path(__file__).parents[1] / "tools"
SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(["fpt_mmdet.engine.runs", "torch._dynamo"])
ON_CPU = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "PYTHON": sys.executable}
TIMEOUT = 400


def _child(arguments, log, cwd):
    os.setsid()
    os.chdir(cwd)
    os.environ.update(ON_CPU)
    torch.set_num_threads(1)
    multiprocessing.set_start_method("fork", force=True)
    for descriptor in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), descriptor)
    main(arguments)


class Command:
    """`fpt ARGUMENTS`, or a file in tools/ if the first argument names one. It starts at once."""

    def __init__(self, *arguments, cwd, env=None):
        arguments = list(map(str, arguments))
        descriptor, name = tempfile.mkstemp(".log", dir=cwd)
        self.log, self.forked, self.spawned = Path(name), None, None
        if arguments[0].endswith((".sh", ".py")):
            program = [sys.executable] * arguments[0].endswith(".py") + [TOOLS / arguments[0]]
            self.spawned = subprocess.Popen(
                program + arguments[1:],
                cwd=cwd,
                env={**os.environ, **ON_CPU, **(env or {})},
                stdout=descriptor,
                stderr=descriptor,
                start_new_session=True,
            )
        else:
            self.forked = SERVER.Process(target=_child, args=(arguments, name, cwd))
            self.forked.start()
        os.close(descriptor)

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    @property
    def status(self):
        return self.forked.exitcode if self.forked else self.spawned.poll()

    def signal(self, number):
        """To its whole process group, as SLURM and Ctrl-C do."""
        with suppress(ProcessLookupError):
            os.killpg((self.forked or self.spawned).pid, number)

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            if time.monotonic() > deadline:
                self.signal(signal.SIGKILL)
                raise TimeoutError(self.output)
            assert self.status is None or condition(), self.output
            time.sleep(0.002)

    def wait(self):
        self.wait_until(lambda: self.status is not None)
        return self.status

    def succeeds(self):
        assert self.wait() == 0, self.output
        return self.output

    def fails(self):
        assert self.wait() != 0 and "Traceback" not in self.output, self.output
        return self.output


def write_config(folder, text="", base="retinanet_r18_fpt_demo"):
    """A config that trains for two short epochs."""
    base = next((TOOLS.parent / "configs").glob(f"*/{base}.py"))
    (folder / "short.py").write_text(
        f"""_base_ = {str(base)!r}
train_dataloader = dict(batch_size=2)
train_cfg = dict(max_epochs=2, val_interval=1)
default_hooks = dict(logger=dict(interval=1))
model = dict(test_cfg=dict(score_thr=0, nms_pre=30))
"""
    )
    (folder / "mine.py").write_text(f"_base_ = './short.py'\n{text}")
    return folder / "mine.py"


def weights(path):
    return CheckpointLoader.load_checkpoint(str(path), "cpu")["state_dict"]


def metrics(folder):
    (file,) = [*folder.glob("metrics.json")] or [*folder.glob("*/metrics.json")]
    return json.loads(file.read_text())
