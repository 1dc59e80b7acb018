"""Train a detector."""

import argparse

from mmengine.device import get_device

from ..engine.runs import training_runner
from ..errors import UsageError
from .run_arguments import add_run_arguments, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("--amp", action="store_true", help="train in mixed precision, on a GPU")
    parser.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the learning rate with the batch size"
    )
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="go on from this checkpoint, or from the newest good one in the work directory",
    )


def run(args: argparse.Namespace) -> None:
    cfg = config_from(args)
    if args.amp:
        if get_device() == "cpu":
            raise UsageError("--amp needs a GPU, and torch sees none. Leave it out to train here.")
        cfg.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")
    if args.auto_scale_lr:
        if "base_batch_size" not in cfg.get("auto_scale_lr", {}):
            raise UsageError("--auto-scale-lr needs auto_scale_lr.base_batch_size in the config.")
        cfg.auto_scale_lr.enable = True
    training_runner(cfg, args.data, args.cfg_options, args.resume).train()
