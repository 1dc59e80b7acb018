"""Fault: two SLURM jobs on one host clash, since MMEngine gives each the port 29500."""

import os
from functools import wraps
from typing import Any

from mmengine.dist import utils

FIRST_PORT, PORTS = 15000, 15000  # below Linux's range for outgoing connections


def install() -> None:
    upstream_init = utils._init_dist_slurm

    @wraps(upstream_init)
    def init(*args: Any, **options: Any) -> None:
        # Every rank must work out the same port, and one job may run several steps at once.
        job, step = (int(os.environ.get(name, 0)) for name in ("SLURM_JOB_ID", "SLURM_STEP_ID"))
        os.environ.setdefault("MASTER_PORT", str(FIRST_PORT + (job + 1009 * step) % PORTS))
        upstream_init(*args, **options)

    utils._init_dist_slurm = init
