"""The arguments that several commands share."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmengine import Config


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or the name of a shipped one")
    add_options_argument(parser)


def add_options_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override settings, as in model.neck.rt=None or key='[a,b]'",
    )


def add_checkpoint_arguments(parser: argparse.ArgumentParser, *, device: bool = True) -> None:
    parser.add_argument("checkpoint", help="a file, a URL or hf://OWNER/NAME")
    parser.add_argument("--config", help="a file or a shipped name (default: the checkpoint's own)")
    if device:
        parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU, if any)")
    add_options_argument(parser)


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="a COCO-format folder; paths, class names and class counts follow from it",
    )
    parser.add_argument("--work-dir", help="where results go (default: work_dirs/CONFIG)")
    parser.add_argument(
        "--launcher",
        choices=["none", "pytorch", "slurm", "mpi"],
        default="none",
        help="what started the processes; the dist_ and slurm_ scripts set it",
    )
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0, help=argparse.SUPPRESS)


def add_speed_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--amp", action="store_true", help="use mixed precision")
    parser.add_argument(
        "--amp-dtype",
        choices=["fp16", "bf16"],
        help="its type, which implies --amp (default: fp16 on a GPU, bf16 on a CPU)",
    )
    parser.add_argument("--compile", action="store_true", help="compile the backbone and the neck")
    parser.add_argument("--channels-last", action="store_true", help="use that memory layout")


def options_from(args: argparse.Namespace) -> dict[str, Any]:
    from fpt_mmdet.engine.options import parse_options

    return parse_options(args.cfg_options)


def config_from(args: argparse.Namespace) -> "Config":
    from fpt_mmdet.engine.runs import load_config
    from fpt_mmdet.engine.speed import use_speed_settings

    options = options_from(args)
    if "launcher" in args:
        os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
        options = {"launcher": args.launcher, **options}
    cfg = load_config(args.config, options, vars(args).get("work_dir"))
    if "amp" in args:
        use_speed_settings(cfg, args.amp_dtype or args.amp, args.compile, args.channels_last)
    return cfg
