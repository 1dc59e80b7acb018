"""The arguments that training and testing share."""

import argparse
import os
from pathlib import Path
from typing import Any

from mmengine import Config, DictAction

from ..engine.runs import load_config


class _Options(DictAction):
    """Also keeps the options of an earlier `--cfg-options`, which DictAction would drop."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        for value in values:
            if "=" not in value:
                parser.error(f"--cfg-options takes KEY=VALUE, not {value!r}")
        earlier = getattr(namespace, self.dest)
        try:
            super().__call__(parser, namespace, values, option_string)
        except AssertionError as error:
            parser.error(f"--cfg-options: {error}")
        setattr(namespace, self.dest, {**earlier, **getattr(namespace, self.dest)})


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or the name of a shipped one")
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="a COCO-format folder; paths, class names and class counts follow from it",
    )
    parser.add_argument("--work-dir", help="where results go (default: work_dirs/CONFIG)")
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action=_Options,
        default={},
        metavar="KEY=VALUE",
        help="override settings, as in model.neck.rt=None or key='[a,b]'",
    )
    parser.add_argument(
        "--launcher",
        choices=["none", "pytorch", "slurm", "mpi"],
        default="none",
        help="what started the processes; the dist_ and slurm_ scripts set it",
    )
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0, help=argparse.SUPPRESS)


def config_from(args: argparse.Namespace) -> Config:
    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    return load_config(args.config, {"launcher": args.launcher, **args.cfg_options}, args.work_dir)
